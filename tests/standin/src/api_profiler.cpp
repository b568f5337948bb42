// libascendcl.so: the calls with which torch_npu's profiler starts and stops CANN's.
#include <acl/acl_prof.h>

#include "call.h"
#include "profiler.h"

using namespace standin;

struct aclprofConfig {
    bool with_counters;
};

static std::string& folder() {
    static auto& path = *new std::string;
    return path;
}

aclError aclprofInit(const char* path, size_t length) { STATUS_OF { folder().assign(path, length); }; }
aclError aclprofFinalize() { STATUS_OF{}; }

aclprofConfig* aclprofCreateConfig(uint32_t*, uint32_t, aclprofAicoreMetrics metrics, const aclprofAicoreEvents*,
                                   uint64_t) {
    return new aclprofConfig{metrics != ACL_AICORE_NONE};
}

aclError aclprofDestroyConfig(const aclprofConfig* config) { STATUS_OF { delete config; }; }
aclError aclprofStart(const aclprofConfig* config) { STATUS_OF { start_profile(folder(), config->with_counters); }; }
aclError aclprofStop(const aclprofConfig*) { STATUS_OF { stop_profile(); }; }
