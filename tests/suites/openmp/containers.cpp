// The C++ library in a region, and exceptions on both sides. The output is compared with a native build's.
#include <algorithm>
#include <charconv>
#include <complex>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <valarray>
#include <variant>
#include <vector>

#include "check.h"

struct Noisy {
  const char *name;
  ~Noisy() { printf("%s ended, ", name); }
};

static const struct Entry {
  const char *name;
  double weight;
} entries[] = {{"first", 1}, {"100% @second", 2}};

static void containers(int count) {
  std::vector<double> cells(count);
  std::mt19937 random(3);
  std::generate(cells.begin(), cells.end(), [&] { return random() % 1000; });
  std::sort(cells.begin(), cells.end());
  std::map<int, std::string> names;
  std::unordered_map<long, int> counts;
  for (double cell : cells) names[cell] += std::to_string(int(cell) % 7), counts[cell]++;
  std::deque<int> queue(count, 2);
  std::list<int> list{3, 1, 2};
  list.sort();
  auto shared = std::make_shared<std::set<int>>(list.begin(), list.end());
  std::function<int(int)> add = [shared](int value) { return value + *shared->rbegin(); };
  std::variant<int, std::string> either = names.rbegin()->second + " and a tail that needs the heap";
  char digits[8] = {};
  std::to_chars(digits, digits + 7, count);
  printf("%g %zu %s %d %d %g %.6f\n", cells[count / 2], counts.size(), std::get<1>(either).c_str(),
         add(std::accumulate(queue.begin(), queue.end(), 0)), std::stoi(digits) + entries[count % 2].name[1],
         std::valarray<double>(1.5, count).sum(),
         std::abs(std::complex<double>(count, 1) / std::complex<double>(2, 3)));
}

template <class Engine>
static void draw(Engine engine) {
  std::uniform_int_distribution<> die(-3, 999);
  std::normal_distribution<> height(170, 10);
  for (int i = 0; i < 3; i++) printf("%d ", die(engine)), printf("%.9f ", height(engine));
  printf("%.9f ", std::uniform_real_distribution<>(1, 2)(engine));
  for (int count : {6, 7, 70000}) {
    std::vector<int> cards(count);
    std::iota(cards.begin(), cards.end(), 0);
    std::shuffle(cards.begin(), cards.end(), engine);
    printf("%d %d %d ", cards[0], cards[3], cards.back());
  }
  puts("");
}

static void exceptions(int count) {
  try {
    Noisy outer{"outer"};
    try {
      Noisy inner{"inner"};
      std::vector<int>(2).at(count);
    } catch (const std::runtime_error &) {
      printf("wrong, ");
    } catch (const std::logic_error &) {
      throw std::invalid_argument("again");
    }
  } catch (const std::exception &error) {
    printf("%s, ", error.what());
  }
  try {
    std::optional<int>().value();
  } catch (const std::bad_optional_access &) {
    try {
      throw count;
    } catch (int thrown) {
      printf("%d\n", thrown);
    }
  }
}

int main() {
  draw(std::default_random_engine(1)), draw(std::mt19937(2)), draw(std::mt19937_64(3));
  containers(500), exceptions(500), fflush(stdout);
#pragma omp target
  containers(500), exceptions(500), fflush(stdout);

  try {
    throw std::string("caught");
  } catch (const std::string &text) {
    int cells[8] = {};
#pragma omp target data map(to : cells)
    {
#pragma omp target teams distribute parallel for
      for (int i = 0; i < 8; i++) cells[i] = i;
#pragma omp target update from(cells[2 : 2])
    }
#pragma omp parallel num_threads(1)
    printf("%s %d\n", text.c_str(), cells[3]);
  }
}
