/* C++ in a GPU's kernels. */
#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <vector>

#include "check.h"

#pragma omp begin declare target
int seed = 6;
struct Table {
  int squares[4];
  Table() {
    for (int i = 0; i < 4; i++) squares[i] = (seed + i) * (seed + i);
  }
  ~Table() {
    if (!omp_is_initial_device()) printf("destroyed\n");
  }
} table;
#pragma omp end declare target

struct Shape {
  virtual int area() const = 0;
  virtual ~Shape() = default;
};
struct Square : Shape {
  int side;
  explicit Square(int side) : side(side) {}
  int area() const override { return side * side; }
};

template <class Function> double total(int count, Function term) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum) firstprivate(term)
  for (int i = 0; i < count; i++) sum += term(i);
  return sum;
}

int main() {
  int square, area, sorted;
#pragma omp target map(from : square, area, sorted)
  {
    square = table.squares[3];
    Shape *volatile shape = new Square(seed);
    area = shape->area();
    delete shape;
    std::array<int, 3> digits = {seed, 1, 4};
    sorted = *std::min_element(digits.begin(), digits.end()) + std::max(digits[0], 2);
  }
  CHECK(square == 81 && area == 36 && sorted == 7);

  int constant = 23, sum = 0;
#pragma omp target uses_allocators(omp_const_mem_alloc) allocate(omp_const_mem_alloc : constant) firstprivate(constant) map(sum)
#pragma omp parallel num_threads(2) reduction(task, + : sum)
#pragma omp single
#pragma omp task in_reduction(+ : sum)
  sum += constant;
  CHECK(sum == 23);

  double radius = 2;
  double circle = total(100, [=](int i) { return std::norm(std::polar(radius, 0.1 * i) * std::complex<double>(0, 1)); });
  CHECK(std::abs(circle - 400) < 1e-9 && total(5, [](int i) { return std::pow(2.0f, i); }) == 31);
  puts("done");
  fflush(stdout);
}
