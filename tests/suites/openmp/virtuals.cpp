// Objects with virtual functions, which are made on the host and used in regions.
#include <cstring>
#include <iostream>
#include <typeinfo>

#include "check.h"

int only_on_the_host;

struct Shape {
  virtual int area() const = 0;
  virtual void print() const { std::cout << area() << only_on_the_host; }
  virtual ~Shape() = default;
};
struct Square : Shape {
  int side = 3;
  int area() const override { return side * side; }
};
struct Strip : Shape {
  int area() const override;
};
int Strip::area() const { return 20; }

namespace {
template <int cells>
struct Fixed : Shape {
  int area() const override { return cells; }
};
}  // namespace

struct Named {
  int letter = 'n';
  virtual int initial() { return letter; }
};
struct Left : virtual Named {
  int left = 1;
};
struct Right : virtual Named {
  int right = 2;
};
struct Tile final : Square, Left, Right {
  int initial() override { return letter + left + right + side; }
};

#define PACKING 1
#pragma pack(push, PACKING)
struct Packed {
  char tag;
  int value;
};
#pragma pack(pop)

/* No line can ask for its vtable where its argument is a local class. */
template <class>
struct Box : Square {};

typedef float Four __attribute__((vector_size(16)));
struct Quad {
  Four lanes;
};
inline Quad ones() { return {{1, 1, 1, 1}}; }

/* The region sees neither the object's class nor its size. */
static int area_on_device(Shape *shape, size_t bytes) {
  int area;
  char *whole = reinterpret_cast<char *>(shape);
#pragma omp target data map(whole[0 : bytes])
#pragma omp target map(from : area)
  area = shape->area();
  return area;
}

int main(int count, char **arguments) {
  CHECK(area_on_device(new Square, sizeof(Square)) == 9);
  CHECK(area_on_device(new Strip, sizeof(Strip)) == 20);
  CHECK(area_on_device(new Fixed<7>, sizeof(Fixed<7>)) == 7);

  struct Contents {};
  CHECK(Box<Contents>().area() == 9);

  Tile tile;
  Shape *shape = &tile;
  Right *right = &tile;
  Square square;
#pragma omp target data map(tile, square)
#pragma omp target
  {
    right->letter = 100;
    CHECK(right->initial() == 106 && (right->*&Named::initial)() == 106);
    CHECK(dynamic_cast<Square *>(shape) == &tile && dynamic_cast<Left *>(shape) == &tile);
    CHECK(dynamic_cast<Shape *>(static_cast<Named *>(right)) == shape && dynamic_cast<void *>(right) == &tile);
    CHECK(!dynamic_cast<Strip *>(shape) && !dynamic_cast<Named *>(static_cast<Shape *>(&square)));
    CHECK(typeid(*shape) == typeid(Tile));
    Shape *own = new Fixed<5>;
    CHECK(own->area() == 5 && !dynamic_cast<Square *>(own));
    delete own;
    Quad quad = ones();
    CHECK(sizeof(Packed) == 5 && quad.lanes[3] == 1);
    square.side = 4;
  }
  // They came back with the host's vtables.
  CHECK(right->initial() == 106 && static_cast<Shape *volatile>(&square)->area() == 16);

  const char *mistake = count > 1 ? arguments[1] : "";
  if (strcmp(mistake, "print") == 0) {
#pragma omp target map(tile)
    shape->print();
  }
  if (strcmp(mistake, "local") == 0) {
    struct Local : Shape {
      int area() const override { return 1; }
    };
    area_on_device(new Local, sizeof(Local));
  }
  puts("done");
}
