// In place of the engine's log, which prints. What a caller should know is one of the model's warnings.
#include "engine/support/log.h"

void ortx::write_log(LogLevel /*level*/, fmt::string_view /*format*/, fmt::format_args /*args*/) {}
