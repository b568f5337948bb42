#include "settings.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace standin {
namespace {

FaultRule read_fault(std::istream& line) {
    FaultRule rule;
    line >> rule.symbol >> rule.kind >> rule.nth >> rule.every >> rule.numel >> rule.dtype >> rule.min_bytes >>
        rule.once >> rule.code;
    std::getline(line >> std::ws, rule.text);
    std::replace(rule.text.begin(), rule.text.end(), '\x1f', '\n');
    return rule;
}

std::string own_tree() {
    Dl_info info;
    dladdr(reinterpret_cast<void*>(&own_tree), &info);
    std::string path = info.dli_fname;
    return path.substr(0, path.rfind('/')) + "/..";
}

}  // namespace

Settings::Settings(const std::string& folder) : folder(folder) {
    std::ifstream file(folder + "/settings.txt");
    if (!file) {
        std::fprintf(stderr, "stand-in: cannot read %s/settings.txt\n", folder.c_str());
        std::abort();
    }
    std::map<std::string, std::string> text;
    for (std::string row; std::getline(file, row);) {
        std::istringstream line(row);
        std::string key;
        line >> key;
        if (key == "fault") {
            faults.push_back(read_fault(line));
        } else if (key == "slowdown") {
            line >> key;
            line >> slowdown[key];
        } else {
            std::getline(line >> std::ws, text[key]);
        }
    }
    // A stream, unlike strtod, ignores the C locale that the host program may have set.
    auto number = [&](const char* key) {
        double value = 0;
        std::istringstream(text.at(key)) >> value;
        return value;
    };
    const std::map<std::string, Family> families{{"310P", k310P}, {"910", k910}, {"310B", k310B},
                                                 {"A2", kA2},     {"A3", kA3},   {"950", k950}};
    soc = text.at("soc");
    cann_version = text.at("cann_version");
    driver_version = text.at("driver_version");
    family = families.at(text.at("family"));
    accept_undocumented = text.at("undocumented") == "accept";
    torch_cache = text.at("torch_cache") == "True";
#define READ(name) name = number(#name)
    READ(devices), READ(ai_cores), READ(vector_cores), READ(temperature_c), READ(other_processes);
    READ(memory_bytes), READ(l2_bytes), READ(seed), READ(max_events), READ(max_pending);
    READ(fixed_us), READ(hbm_gbps), READ(l2_gbps), READ(aicpu_us), READ(aicpu_gbps);
    READ(event_us), READ(tick_ns), READ(jitter);
    READ(query_us), READ(query_miss_us), READ(first_query_us), READ(launch_us);
    READ(stall_ms), READ(stall_share), READ(replay_us), READ(replay_launch_us), READ(mix_us);
    READ(idle_mhz), READ(busy_mhz), READ(ramp_ms), READ(cooldown_ms);
#undef READ
}

// Here and elsewhere, process-wide state is never destroyed: torch_npu calls in from its own destructors.
const Settings& settings() {
    static const Settings& loaded = *new Settings(own_tree());
    return loaded;
}

}  // namespace standin
