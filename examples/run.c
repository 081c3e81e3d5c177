/* Runs a model on inputs that are all ones, and prints the start of each output. Open axes are 1, except the last.
 *   run MODEL LAST_AXIS [OPTION=VALUE...]      run bert.onnx 128 precision=fp16 kernels=bert.kernels */
#include <ortx.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST = 16 }; /* Inputs, outputs or axes. */

static void check(ortx_status status) {
  if (status != ORTX_OK) exit((fprintf(stderr, "error: %s\n", ortx_last_error()), EXIT_FAILURE));
}

int main(int argc, char** argv) {
  ortx_model* model;
  ortx_context* context;
  ortx_tensor *inputs[MOST], *outputs[MOST] = {NULL};
  const ortx_model_info* ports;
  const ortx_tensor_info* tensor;
  if (argc < 3) return fputs("usage: run MODEL LAST_AXIS [OPTION=VALUE...]\n", stderr), EXIT_FAILURE;
  check(ortx_model_load(argv[1], (const char* const*)argv + 3, &model));
  check(ortx_model_describe(model, &ports));
  check(ortx_context_create(model, NULL, &context));
  if (ports->input_count > MOST || ports->output_count > MOST) return fputs("too many ports\n", stderr), EXIT_FAILURE;

  for (size_t i = 0; i < ports->input_count; ++i) {
    const ortx_port* port = ports->inputs[i];
    int64_t shape[MOST];
    for (int axis = 0; axis < port->rank && axis < MOST; ++axis)
      shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : axis == port->rank - 1 ? atol(argv[2]) : 1;
    check(ortx_tensor_allocate(model, port->type, port->rank <= MOST ? port->rank : -1, shape, &inputs[i]));
    check(ortx_tensor_describe(inputs[i], &tensor));
    for (size_t k = 0; port->type == ORTX_FLOAT32 && k < tensor->bytes / 4; ++k) ((float*)tensor->data)[k] = 1;
    for (size_t k = 0; port->type == ORTX_INT64 && k < tensor->bytes / 8; ++k) ((int64_t*)tensor->data)[k] = 1;
  }

  check(ortx_run(context, inputs, ports->input_count, outputs, ports->output_count, NULL));
  for (size_t i = 0; i < ports->output_count; ++i) {
    check(ortx_tensor_describe(outputs[i], &tensor));
    printf("%s: %zu bytes", ports->outputs[i]->name, tensor->bytes);
    for (size_t k = 0; tensor->type == ORTX_FLOAT32 && k < 4 && k < tensor->bytes / 4; ++k)
      printf(" %g", ((const float*)tensor->data)[k]);
    putchar('\n');
    ortx_tensor_free(outputs[i]);
  }
  for (size_t i = 0; i < ports->input_count; ++i) ortx_tensor_free(inputs[i]);
  ortx_context_free(context);
  ortx_model_free(model);
}
