// The kernels that run while the profiler is on, as the table that msprof exports of them.
#pragma once

#include <string>

#include "plan.h"

namespace standin {

void start_profile(const std::string& folder, bool with_counters);
void stop_profile();

// Does nothing unless the profiler is on. `shape` is that of the call's result.
void profile_kernel(const char* api, const Kernel& kernel, const Dims& shape, double start_us, double duration_us);

}  // namespace standin
