// The card's settings, as Card writes them to settings.txt. Defaults and meanings are in card.py.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace standin {

enum Family : unsigned { k310P = 1, k910 = 2, k310B = 4, kA2 = 8, kA3 = 16, k950 = 32, kEveryFamily = 63 };

struct FaultRule {
    std::string symbol, kind, text;
    int64_t nth, every, numel, dtype, min_bytes, once, code;  // -1 where unset
};

struct Settings {
    explicit Settings(const std::string& folder);

    std::string folder, soc, cann_version, driver_version;
    Family family;
    bool accept_undocumented, torch_cache;
    int devices, ai_cores, vector_cores, temperature_c, other_processes;
    uint64_t memory_bytes, l2_bytes, seed, max_events, max_pending;
    double fixed_us, hbm_gbps, l2_gbps, aicpu_us, aicpu_gbps, event_us, tick_ns, jitter;
    double query_us, query_miss_us, first_query_us, launch_us, stall_ms, stall_share;
    double replay_us, replay_launch_us, mix_us;
    double idle_mhz, busy_mhz, ramp_ms, cooldown_ms;
    std::map<std::string, double> slowdown;
    std::vector<FaultRule> faults;
};

// The settings of the tree that this library was loaded from.
const Settings& settings();

}  // namespace standin
