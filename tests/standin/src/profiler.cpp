#include "profiler.h"

#include <sys/stat.h>

#include <cstdio>

namespace standin {
namespace {

constexpr double kStartOf2026Us = 1767225600e6;
FILE* table = nullptr;
bool counts = false;

}  // namespace

void start_profile(const std::string& folder, bool with_counters) {
    std::string path = folder;
    for (const char* inner : {"/PROF_000001_20260101000000000_STANDIN", "/device_0", "/data"})
        mkdir((path += inner).c_str(), 0750);
    table = std::fopen((path + "/kernels").c_str(), "w");
    counts = with_counters;
    std::fprintf(table, "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Output Shapes%s\n",
                 counts ? ",aiv_vec_ratio" : "");
}

void stop_profile() {
    if (table) std::fclose(table);
    table = nullptr;
}

void profile_kernel(const char* api, const Kernel& kernel, const Dims& shape, double start_us, double duration_us) {
    if (!table || kernel.engine == Engine::kCopy) return;
    const char* core = kernel.engine == Engine::kAiCpu ? "AI_CPU" : kernel.outer_us ? "MIX_AIV" : "AI_VECTOR_CORE";
    std::string sizes;
    for (int64_t size : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
    std::fprintf(table, "0,%s_%s_%s,%s,%s,%.3f\t,%.3f,\"\"\"%s\"\"\"%s\n", api, kernel.name, kernel.name, kernel.name,
                 core, kStartOf2026Us + start_us, duration_us - kernel.outer_us, sizes.c_str(), counts ? ",0.5" : "");
}

}  // namespace standin
