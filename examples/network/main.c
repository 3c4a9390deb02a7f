/* Nested structs in plain OpenMP: a network holds layers, and each layer its weights.
 *
 *   offhost cc -O2 main.c -o network.wasm && offhost run network.wasm --dashboard
 *
 * Two mappers declare which pointers to follow, so `map(network)` copies the whole structure.
 */
#include <stdio.h>
#include <stdlib.h>

enum { DEPTH = 3, WIDTH = 16, SAMPLES = 1000 };

struct layer {
  int inputs, outputs;
  float *weights;
};

struct network {
  int depth;
  struct layer *layers;
};

#pragma omp declare mapper(struct layer layer) map(layer, layer.weights[0 : layer.inputs * layer.outputs])
#pragma omp declare mapper(struct network network) map(network, network.layers[0 : network.depth])

static float evaluate(const struct network *network, float input) {
  float values[2][WIDTH] = {{input}};
  for (int depth = 0; depth < network->depth; depth++) {
    const struct layer *layer = &network->layers[depth];
    for (int out = 0; out < layer->outputs; out++) {
      float sum = 0;
      for (int in = 0; in < layer->inputs; in++) sum += layer->weights[out * layer->inputs + in] * values[depth % 2][in];
      values[(depth + 1) % 2][out] = sum > 0 ? sum : 0;
    }
  }
  return values[network->depth % 2][0];
}

static struct layer make_layer(int inputs, int outputs) {
  struct layer layer = {inputs, outputs, malloc(inputs * outputs * sizeof(float))};
  for (int i = 0; i < inputs * outputs; i++) layer.weights[i] = (i * 5 % 7 - 2) / 4.0f;
  return layer;
}

int main(void) {
  struct layer layers[DEPTH] = {make_layer(1, WIDTH), make_layer(WIDTH, WIDTH), make_layer(WIDTH, 1)};
  struct network network = {DEPTH, layers};
  float results[SAMPLES];

#pragma omp target teams distribute parallel for map(to : network) map(from : results)
  for (int i = 0; i < SAMPLES; i++) results[i] = evaluate(&network, i);

  int agreeing = 0;
  for (int i = 0; i < SAMPLES; i++) agreeing += results[i] == evaluate(&network, i);
  printf("last %g\nagreeing %d\n", results[SAMPLES - 1], agreeing);
  return agreeing != SAMPLES;
}
