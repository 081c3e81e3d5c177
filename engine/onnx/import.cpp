#include "engine/onnx/import.h"
