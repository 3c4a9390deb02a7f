// Shallow water in a closed basin. Each step has many small kernels for the walls, a reduction for the time step, and a
// few stencils. The settings come from a text file, and the host prints a summary as it goes.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr double GRAVITY = 9.81, COURANT = 0.2;

struct Field {
  int side;
  std::vector<double> cells;

  explicit Field(int side, double value = 0) : side(side), cells(side * side, value) {
    double *data = cells.data();
#pragma omp target enter data map(alloc : data[0 : side * side])
  }
  void upload() {
    double *data = cells.data();
#pragma omp target update to(data[0 : side * side])
  }
  void release() {
    double *data = cells.data();
#pragma omp target exit data map(from : data[0 : side * side])
  }
};

// Copies the line of cells at `from` to the wall at `to`.
void mirror(Field &field, int to, int from, int stride, double sign) {
  double *data = field.cells.data();
  int side = field.side;
#pragma omp target teams distribute parallel for simd
  for (int i = 0; i < side; i++) data[to + i * stride] = sign * data[from + i * stride];
}

void reflect(Field &field, double across, double along) {
  int side = field.side;
  mirror(field, 0, 1, side, across), mirror(field, side - 1, side - 2, side, across);
  mirror(field, 0, side, 1, along), mirror(field, side * (side - 1), side * (side - 2), 1, along);
}

struct Water {
  Field depth, east, north;

  explicit Water(int side) : depth(side, 1), east(side), north(side) {}

  double fastest_wave() {
    double *h = depth.cells.data(), *u = east.cells.data(), *v = north.cells.data(), fastest = 0;
    int count = depth.side * depth.side;
#pragma omp target teams distribute parallel for simd reduction(max : fastest)
    for (int i = 0; i < count; i++)
      fastest = std::max(fastest, (std::abs(u[i]) + std::abs(v[i])) / h[i] + std::sqrt(GRAVITY * h[i]));
    return fastest;
  }

  double volume() {
    double *h = depth.cells.data(), sum = 0;
    int side = depth.side;
#pragma omp target teams distribute parallel for collapse(2) reduction(+ : sum)
    for (int y = 1; y < side - 1; y++)
      for (int x = 1; x < side - 1; x++) sum += h[y * side + x];
    return sum;
  }
};

// One Lax-Friedrichs step of a quantity that the water carries. `push_east` and `push_north` weigh the pressure.
void advect(Water &water, Field &from, Field &to, double step, double push_east, double push_north) {
  double *h = water.depth.cells.data(), *u = water.east.cells.data(), *v = water.north.cells.data();
  double *old = from.cells.data(), *next = to.cells.data();
  int side = from.side;
#pragma omp target teams distribute parallel for simd collapse(2)
  for (int y = 1; y < side - 1; y++)
    for (int x = 1; x < side - 1; x++) {
      auto flux = [=](const double *flow, double push, int i) {
        return old[i] * flow[i] / h[i] + push * GRAVITY * h[i] * h[i] / 2;
      };
      int i = y * side + x;
      double outflow = flux(u, push_east, i + 1) - flux(u, push_east, i - 1) + flux(v, push_north, i + side) -
                       flux(v, push_north, i - side);
      next[i] = (old[i - 1] + old[i + 1] + old[i - side] + old[i + side]) / 4 - step * outflow / 2;
    }
}

}  // namespace

int main(int, char **argv) {
  std::map<std::string, double> settings;
  std::ifstream deck(argv[1]);
  for (std::string name; deck >> name;) deck >> settings[name];
  int side = settings.at("side"), steps = settings.at("steps");

  Water now(side), next(side);
  for (int y = 0; y < side; y++)
    for (int x = 0; x < side; x++)
      now.depth.cells[y * side + x] += settings.at("height") * std::exp(-std::hypot(x - side / 3, y - side / 2) / 8);
  now.depth.upload(), now.east.upload(), now.north.upload();

  double time = 0;
  for (int turn = 1; turn <= steps; turn++) {
    reflect(now.depth, 1, 1), reflect(now.east, -1, 1), reflect(now.north, 1, -1);
    double step = COURANT / now.fastest_wave();
    advect(now, now.depth, next.depth, step, 0, 0);
    advect(now, now.east, next.east, step, 1, 0);
    advect(now, now.north, next.north, step, 0, 1);
    std::swap(now, next), time += step;
    if (turn % 50 == 0) std::cout << std::setprecision(8) << turn << ' ' << time << ' ' << now.volume() << std::endl;
  }
  for (Water *water : {&now, &next}) water->depth.release(), water->east.release(), water->north.release();
  for (int x = 1; x < side - 1; x++) std::cout << now.depth.cells[side / 2 * side + x] << '\n';
}
