// Heat in a cube, by finite elements. The host numbers the nodes and assembles a sparse matrix with the standard
// containers, which is about half of the work. The device then solves it by conjugate gradients.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <set>
#include <vector>

namespace {

constexpr int CORNERS = 8;
using Element = std::array<int, CORNERS>;
using Stiffness = std::array<std::array<double, CORNERS>, CORNERS>;

std::vector<Element> make_mesh(int side, std::map<long, int> &numbers) {
  std::vector<Element> mesh;
  for (long cell = 0; cell < side * side * side; cell++) {
    Element &element = mesh.emplace_back();
    for (int corner = 0; corner < CORNERS; corner++) {
      long x = cell % side + (corner & 1), y = cell / side % side + (corner >> 1 & 1), z = cell / side / side + corner / 4;
      element[corner] = numbers.try_emplace(z << 40 | y << 20 | x, numbers.size()).first->second;
    }
  }
  return mesh;
}

// Integrates over a unit cube, at eight Gauss points.
Stiffness stiffness(double conductivity) {
  Stiffness matrix{};
  for (int point = 0; point < CORNERS; point++) {
    double gradients[CORNERS][3];
    for (int corner = 0; corner < CORNERS; corner++)
      for (int axis = 0; axis < 3; axis++) {
        gradients[corner][axis] = corner >> axis & 1 ? 1 : -1;
        for (int other : {(axis + 1) % 3, (axis + 2) % 3})
          gradients[corner][axis] *= 0.5 + ((corner ^ point) >> other & 1 ? -0.5 : 0.5) / std::sqrt(3.0);
      }
    for (int a = 0; a < CORNERS; a++)
      for (int b = 0; b < CORNERS; b++)
        for (int axis = 0; axis < 3; axis++) matrix[a][b] += conductivity * gradients[a][axis] * gradients[b][axis] / 8;
  }
  return matrix;
}

struct Matrix {
  std::vector<int> starts{0}, columns;
  std::vector<double> values;

  Matrix(const std::vector<Element> &mesh, int rows) {
    std::vector<std::set<int>> neighbours(rows);
    for (const Element &element : mesh)
      for (int node : element) neighbours[node].insert(element.begin(), element.end());
    for (const auto &row : neighbours) columns.insert(columns.end(), row.begin(), row.end()), starts.push_back(columns.size());
    values.resize(columns.size());
  }

  double &at(int row, int column) {
    return values[std::lower_bound(&columns[starts[row]], &columns[starts[row + 1] - 1], column) - columns.data()];
  }
};

double dot(const double *a, const double *b, int count) {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < count; i++) sum += a[i] * b[i];
  return sum;
}

void combine(double *result, const double *a, double weight, const double *b, int count) {
#pragma omp target teams distribute parallel for
  for (int i = 0; i < count; i++) result[i] = a[i] + weight * b[i];
}

}  // namespace

int main(int, char **argv) {
  std::map<long, int> numbers;
  std::vector<Element> mesh = make_mesh(std::atoi(argv[1]), numbers);
  int rows = numbers.size();
  Matrix matrix(mesh, rows);
  for (const Element &element : mesh) {
    Stiffness local = stiffness(2 + std::sin(element[0]));
    for (int a = 0; a < CORNERS; a++)
      for (int b = 0; b < CORNERS; b++) matrix.at(element[a], element[b]) += local[a][b];
  }
  std::vector<double> vectors(4 * rows);
  double *x = vectors.data(), *r = x + rows, *p = r + rows, *q = p + rows, *values = matrix.values.data();
  for (int row = 0; row < rows; row++) matrix.at(row, row) += 1e-3, r[row] = p[row] = row % 7 == 0;

  int *starts = matrix.starts.data(), *columns = matrix.columns.data(), count = matrix.values.size();
#pragma omp target data map(to : starts[0 : rows + 1], columns[0 : count], values[0 : count]) map(x[0 : 4 * rows])
  {
    double squares = dot(r, r, rows);
    for (int iteration = 0; iteration < 200; iteration++) {
#pragma omp target teams distribute parallel for
      for (int row = 0; row < rows; row++) {
        double sum = 0;
        for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * p[columns[k]];
        q[row] = sum;
      }
      double step = squares / dot(p, q, rows), before = squares;
      combine(x, x, step, p, rows), combine(r, r, -step, q, rows);
      squares = dot(r, r, rows);
      combine(p, r, squares / before, p, rows);
    }
  }
  std::printf("%d rows, hottest %.5g\n", rows, *std::max_element(x, x + rows));
}
