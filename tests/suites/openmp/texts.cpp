// Reads lines and sorts records of many sizes. The output must be the same as with libstdc++ and glibc.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>
#include <vector>

static void list_lines(std::istream &&stream, char delimiter) {
  std::string line = "stale";
  for (int extra = 0; extra < 2; extra += !stream) {
    std::getline(stream, line, delimiter);
    std::cout << line.size() << line.substr(0, 5) << stream.eof() << stream.fail() << ' ';
  }
  std::cout << '\n';
}

struct Unbuffered : std::streambuf {
  const char *text;
  explicit Unbuffered(const char *text) : text(text) {}
  int underflow() override { return *text ? *text : throw 7; }
  int uflow() override { return *text ? *text++ : throw 7; }
};

static int ties_out_of_order;

static int count_ties(bool is_in_order) { return ties_out_of_order += !is_in_order, 0; }

static void sort_records(size_t size, size_t count) {
  std::vector<unsigned char> bytes(size * count + 1);
  for (auto &byte : bytes) byte = std::rand() % 7;
  // Programs break ties by address, which works only if both are in the array.
  auto by_first_byte = [](const void *a, const void *b) { return std::memcmp(a, b, 1) ?: count_ties(a < b); };
  std::qsort(bytes.data(), count, size, by_first_byte);
  unsigned long digest = 0;
  for (auto byte : bytes) digest = digest * 31 + byte;
  std::cout << digest << ' ' << ties_out_of_order << ' ';
}

int main() {
  for (std::string text : {std::string(), std::string("\n\na\r\nb"), std::string("a\0b\xff;c;", 7), std::string(20000, 'x') + "\ny\n"})
    for (char delimiter : {'\n', ';', '\xff'}) {
      std::ofstream("lines") << text;
      list_lines(std::ifstream("lines"), delimiter), list_lines(std::istringstream(text), delimiter);
    }
  Unbuffered failing("one\ntwo");
  std::istream stream(&failing);
  list_lines(std::move(stream), '\n');
  try {
    std::string line;
    stream.clear(), stream.exceptions(std::ios::badbit), std::getline(stream, line);
  } catch (int thrown) {
    std::cout << thrown << stream.bad() << '\n';
  }
  for (size_t size : {1, 4, 8, 12, 16, 32, 33, 100})
    for (size_t count : {0, 1, 2, 3, 4, 5, 7, 1000}) sort_records(size, count);
}
