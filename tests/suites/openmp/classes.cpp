#include <complex>
#include <cstdint>
#include <iostream>
#include <numeric>
#include <stdexcept>
#include <vector>

template <typename T> class Series {
  std::vector<T> store;
  T *cells;
  std::int64_t count;

public:
  explicit Series(std::int64_t count) : store(count), cells(store.data()), count(count) { std::iota(cells, cells + count, 1); }

  template <typename F> T sum(F function) {
    T total = 0;
#pragma omp target teams distribute parallel for map(to : cells[0 : count]) reduction(+ : total)
    for (std::int64_t i = 0; i < count; i++) total += function(cells[i]);
    return total;
  }
};

struct Base {
  int value;
  Base() : value(*std::unique_ptr<int>(new int(7))) {}
};
Base base;
#pragma omp declare target enter(base)

// clang 22 numbers lambdas alike on both sides only in inline functions and templates.
inline void show() {
  int factor = 3, seen;
  auto scale = [&](long x) { return x * factor; };
#pragma omp target map(from : seen)
  seen = scale(base.value) + std::abs(std::complex<double>(3, 4));
  std::cout << Series<long>(100).sum([=](long x) { return x * factor; }) << ' ' << seen << std::endl;
}

template <typename F> int on_device(F function) {
  int result;
#pragma omp target map(from : result)
  result = function();
  return result;
}

int main(int argc, char **argv) {
  show();
  struct Local {
    int count;
    int operator()() const { return count; }
  };
  if (on_device(Local{argc}) > 1) throw std::runtime_error(argv[1]);
}
