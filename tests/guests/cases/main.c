/* The cases of docs/mapping.md, through the raw interface. */
#include "../check.h"

typedef struct {
  int32_t x;
  OH_POINTER(int32_t) p;
} Holder;

#define FIRST_ITEM OH_ARGUMENTS(OH_BY_ITEM(0))

static bool counts_in_steps_of(int step, const int32_t *a) {
  for (int i = 0; i < 10; i++)
    if (a[i] != i * step) return false;
  return true;
}

static int32_t read_global(oh_handle_t owner, const char *name) {
  oh_handle_t global;
  oh_symbol_info_t info = OH_RECORD(oh_symbol_info_t);
  int32_t value;
  OH_CHECK(oh_find_global(device, owner, name, &global));
  OH_CHECK(oh_symbol_info(device, global, &info));
  OH_CHECK(oh_copy_from_device(device, OH_DEFAULT_QUEUE, &value, info.address, info.length));
  return value;
}

static void repeated_attachment(void) {
  int32_t a[10] = {};
  Holder s = {.p = {a}};
  OH_CHECK(ENTER(OH_OBJECT(TO, s)));
  OH_CHECK(ENTER(OH_ATTACHED(ALLOC, s.p, 0, 10)));
  OH_CHECK(LAUNCH("count_up_through", OH_ITEMS(OH_OBJECT(ALLOC, s), OH_ATTACHED(ALLOC, s.p, 0, 10)), FIRST_ITEM));
  OH_CHECK(EXIT(OH_ATTACHED(FROM, s.p, 0, 10)));
  EXPECT(counts_in_steps_of(1, a));
  OH_CHECK(EXIT(OH_OBJECT(ALLOC, s)));
}

static void chain_of_pointers(void) {
  typedef OH_POINTER(int32_t) One;
  typedef OH_POINTER(One) Two;
  typedef OH_POINTER(Two) Three;
  int32_t value = 41;
  One one = {&value};
  Two two = {&one};
  Three three = {&two};
  OH_POINTER(Three) four = {&three};
  oh_map_item_t chain[] = {OH_OBJECT(TOFROM, four), OH_ATTACHED(TOFROM, four, 0, 1), OH_ATTACHED(TOFROM, three, 0, 1),
                           OH_ATTACHED(TOFROM, two, 0, 1), OH_ATTACHED(TOFROM, one, 0, 1)};
  OH_CHECK(oh_map_enter(device, OH_DEFAULT_QUEUE, chain, 5));
  OH_CHECK(LAUNCH("follow", OH_ITEMS(OH_OBJECT(ALLOC, four)), FIRST_ITEM));
  OH_CHECK(oh_map_exit(device, OH_DEFAULT_QUEUE, chain, 5));
  EXPECT(table_is_empty() && four.at->at->at->at == &value && value == 42);
}

static void item_listed_twice(void) {
  int32_t a[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  Holder s = {.p = {a}};
  OH_CHECK(LAUNCH("twice", OH_ITEMS(OH_ATTACHED(TOFROM, s.p, 0, 10), OH_ATTACHED(TOFROM, s.p, 0, 10)), FIRST_ITEM));
  EXPECT(counts_in_steps_of(2, a));
}

static void struct_copied_back_keeps_its_pointer(void) {
  int32_t a[10] = {};
  Holder d = {.p = {a}};
  OH_CHECK(ENTER(OH_ATTACHED(TO, d.p, 0, 10), OH_OBJECT(TO, d)));
  OH_CHECK(LAUNCH("set_and_write_through", OH_ITEMS(OH_OBJECT(ALLOC, d)), FIRST_ITEM));
  OH_CHECK(EXIT(OH_OBJECT(FROM, d)));
  EXPECT(d.x == 4 && d.p.slot == OH_ADDRESS(a) && a[0] == 0);
  EXPECT(look_up(a, sizeof a).relation == OH_RELATION_CONTAINED);
  OH_CHECK(EXIT(OH_OBJECT(FROM, a)));
  EXPECT(a[0] == 99);
}

static void to_and_from_in_either_order(void) {
  int32_t a[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  OH_CHECK(LAUNCH("twice", OH_ITEMS(OH_OBJECT(TO, a), OH_OBJECT(FROM, a)), FIRST_ITEM));
  EXPECT(counts_in_steps_of(2, a));
  OH_CHECK(LAUNCH("twice", OH_ITEMS(OH_OBJECT(FROM, a), OH_OBJECT(TO, a)), FIRST_ITEM));
  EXPECT(counts_in_steps_of(4, a));
}

static void range_over_two_mappings(void) {
  int32_t u[196] = {}, *lower = u, *upper = u + 98;
  OH_CHECK(ENTER(OH_SECTION(TO, lower, 0, 98)));
  OH_CHECK(ENTER(OH_SECTION(TO, upper, 0, 98)));
  REFUSED(LAUNCH("twice", OH_ITEMS(OH_SECTION(TOFROM, u, 0, 196)), FIRST_ITEM), OVERLAP, "`u`", "`lower`", "`upper`");
  OH_CHECK(EXIT(OH_SECTION(ALLOC, lower, 0, 98), OH_SECTION(ALLOC, upper, 0, 98)));
}

static void relations(void) {
  char m[300] = {};
  OH_CHECK(ENTER(OH_SECTION(ALLOC, m, 100, 100)));
  EXPECT(look_up(m + 100, 100).relation == OH_RELATION_CONTAINED);
  EXPECT(look_up(m + 199, 1).relation == OH_RELATION_CONTAINED);
  EXPECT(look_up(m + 199, 1).address == look_up(m + 100, 1).address + 99);
  EXPECT(look_up(m + 200, 1).relation == 0);
  EXPECT(look_up(m + 50, 51).relation == OH_RELATION_EXTENDS_BEFORE);
  EXPECT(look_up(m + 150, 100).relation == OH_RELATION_EXTENDS_AFTER);
  EXPECT(look_up(m + 50, 200).relation == (OH_RELATION_EXTENDS_BEFORE | OH_RELATION_EXTENDS_AFTER));
  OH_CHECK(EXIT(OH_SECTION(ALLOC, m, 100, 100)));
}

static void present_is_judged_before_the_list(void) {
  int32_t a[10] = {};
  REFUSED(ENTER(OH_OBJECT(ALLOC, a), OH_OBJECT(OH_MAP_PRESENT, a)), NOT_PRESENT, "`a`", "main.c:");
  EXPECT(table_is_empty());
}

static void second_image(void) {
  static const unsigned char image[] = {
#embed "second_kernels.offload"
  };
  oh_handle_t first = program, second;
  int32_t before = read_global(first, "launches");
  OH_CHECK(LAUNCH("count_launch"));
  OH_CHECK(oh_program_load(device, image, sizeof image, &second));
  program = second;
  OH_CHECK(LAUNCH("count_launch"));
  program = first;
  OH_CHECK(LAUNCH("count_launch"));
  EXPECT(read_global(first, "launches") == before + 2 && read_global(second, "launches") == 1010);
  OH_CHECK(oh_program_unload(device, second));
}

static void global_asked_for_as_a_kernel(void) {
  oh_handle_t global, again, wrong;
  oh_symbol_info_t info = OH_RECORD(oh_symbol_info_t);
  OH_CHECK(oh_find_global(device, program, "launches", &global));
  REFUSED(oh_find_kernel(device, program, "launches", &wrong), NOT_FOUND, "`launches` is a global");
  OH_CHECK(oh_symbol_info(device, global, &info));
  OH_CHECK(oh_find_global(device, program, "launches", &again));
  EXPECT(again == global && info.kind == OH_SYMBOL_GLOBAL && info.length == 4);
}

static void symbol_optimised_away(void) {
  oh_handle_t global;
  REFUSED(oh_find_global(device, program, "folded", &global), NOT_FOUND, "`folded`");
  int32_t before = read_global(program, "launches");
  OH_CHECK(LAUNCH("count_launch"));
  EXPECT(read_global(program, "launches") == before + 1);
}

static void values_of_odd_sizes(void) {
  uint8_t three[3] = {1, 2, 3};
  int32_t integer = -123456789;
  double real = 0.1;
  struct {
    uint8_t three[3];
    int32_t integer;
    double real;
  } out;
  OH_CHECK(LAUNCH("receive", OH_ITEMS(OH_OBJECT(FROM, out)),
                  OH_ARGUMENTS(OH_BY_VALUE(three), OH_BY_VALUE(integer), OH_BY_VALUE(real), OH_BY_ITEM(0))));
  EXPECT(!memcmp(out.three, three, 3) && out.integer == integer && out.real == real);
}

static void memory_grows_while_mapped(void) {
  int32_t a[10] = {};
  OH_CHECK(ENTER(OH_OBJECT(ALLOC, a)));
  OH_CHECK(LAUNCH("count_up", OH_ITEMS(OH_OBJECT(ALLOC, a)), FIRST_ITEM));
  EXPECT(__builtin_wasm_memory_grow(0, 4096) != SIZE_MAX);
  OH_CHECK(EXIT(OH_OBJECT(FROM, a)));
  EXPECT(counts_in_steps_of(1, a));
}

static void pointer_whose_holder_is_not_mapped(void) {
  int32_t a[10] = {};
  Holder s = {.p = {a}};
  OH_CHECK(ENTER(OH_ATTACHED(ALLOC, s.p, 0, 10)));
  OH_CHECK(LAUNCH("count_up", OH_ITEMS(OH_ATTACHED(ALLOC, s.p, 0, 10)), FIRST_ITEM));
  OH_CHECK(EXIT(OH_ATTACHED(FROM, s.p, 0, 10)));
  EXPECT(counts_in_steps_of(1, a));
}

static void members_copied_one_way_each(void) {
  struct {
    int32_t a, b;
  } m = {1, 2};
  OH_CHECK(LAUNCH("set_both", OH_ITEMS(OH_OBJECT(ALLOC, m), OH_OBJECT(TO, m.a), OH_OBJECT(FROM, m.b)), FIRST_ITEM));
  EXPECT(m.a == 1 && m.b == 101);
}

static void implicit_item_uses_a_section(void) {
  int32_t u[100], sum = 0;
  for (int i = 0; i < 100; i++) u[i] = i;
  OH_CHECK(ENTER(OH_SECTION(TO, u, 10, 20)));
  memset(u, 0, sizeof u);
  OH_CHECK(LAUNCH("sum_middle", OH_ITEMS(OH_SECTION(OH_MAP_IMPLICIT | TOFROM, u, 0, 100), OH_OBJECT(FROM, sum)),
                  OH_ARGUMENTS(OH_BY_ITEM(0), OH_BY_ITEM(1))));
  EXPECT(sum == 390 && look_up(u, sizeof u).length == 20 * sizeof *u);
  OH_CHECK(EXIT(OH_SECTION(ALLOC, u, 10, 20)));
}

int main(int, char **arguments) {
  static const Test cases[] = {
      TEST(repeated_attachment),
      TEST(chain_of_pointers),
      TEST(item_listed_twice),
      TEST(struct_copied_back_keeps_its_pointer),
      TEST(to_and_from_in_either_order),
      TEST(range_over_two_mappings),
      TEST(relations),
      TEST(present_is_judged_before_the_list),
      TEST(second_image),
      TEST(global_asked_for_as_a_kernel),
      TEST(symbol_optimised_away),
      TEST(values_of_odd_sizes),
      TEST(memory_grows_while_mapped),
      TEST(pointer_whose_holder_is_not_mapped),
      TEST(members_copied_one_way_each),
      TEST(implicit_item_uses_a_section),
  };
  return run_tests(cases, sizeof cases / sizeof *cases, arguments[1]);
}
