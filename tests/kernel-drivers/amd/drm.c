// The render nodes, which libdrm asks what GPU they belong to.

#include <amdgpu_drm.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "driver.h"

// What `populate` wrote into a render node.
struct facts {
  unsigned major, minor, device, revision, family;
};

static struct facts read_facts(int node) {
  struct facts facts = {0};
  char text[64] = "";
  if (pread(node, text, sizeof text - 1, 0) <= 0) return facts;
  int fields = sscanf(text, "%u:%u %x %x %u", &facts.major, &facts.minor, &facts.device,
                      &facts.revision, &facts.family);
  return fields == 5 ? facts : (struct facts){0};
}

dev_t render_node_number(int node) {
  struct facts facts = read_facts(node);
  return makedev(facts.major, facts.minor);
}

// The caller asks once for the length, and again with room for the text.
static void give_text(const char *text, char *room, __kernel_size_t *length) {
  if (room) memcpy(room, text, MIN(*length, strlen(text)));
  *length = strlen(text);
}

static int give_version(struct drm_version *version) {
  version->version_major = 3;
  version->version_minor = 49;
  give_text("amdgpu", version->name, &version->name_len);
  give_text("0", version->date, &version->date_len);
  give_text("AMD GPU", version->desc, &version->desc_len);
  return 0;
}

static int give_value(const struct drm_amdgpu_info *query, const void *value, size_t size) {
  memcpy((void *)query->return_pointer, value, MIN(query->return_size, size));
  return 0;
}

static int answer_query(int node, const struct drm_amdgpu_info *query) {
  switch (query->query) {
    case AMDGPU_INFO_ACCEL_WORKING: return give_value(query, &(uint32_t){true}, sizeof(uint32_t));
    case AMDGPU_INFO_READ_MMR_REG: return give_value(query, &(uint32_t){0}, sizeof(uint32_t));
    case AMDGPU_INFO_DEV_INFO: {
      struct facts facts = read_facts(node);
      struct drm_amdgpu_info_device device = {
          .device_id = facts.device, .pci_rev = facts.revision, .family = facts.family};
      return give_value(query, &device, sizeof device);
    }
    default: return EINVAL;
  }
}

int answer_drm(int node, unsigned request, void *arguments) {
  switch (request) {
    case DRM_IOCTL_VERSION: return give_version(arguments);
    case DRM_IOCTL_AMDGPU_INFO: return answer_query(node, arguments);
    default: return EINVAL;
  }
}
