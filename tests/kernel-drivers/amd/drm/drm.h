// <linux/kfd_ioctl.h> includes this name, but Debian's kernel headers leave the file to libdrm.

#include <libdrm/drm.h>
