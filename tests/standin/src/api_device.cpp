// libascendcl.so: start-up, versions, devices and options.
#include <acl/acl.h>

#include <cstdio>
#include <cstring>

#include "call.h"
#include "device.h"
#include "settings.h"

using namespace standin;

namespace {

constexpr size_t kVersionBytes = 128;

int64_t& option(aclSysParamOpt which) { return counter("option." + std::to_string(which)); }

const std::string& version_of(bool driver) { return driver ? settings().driver_version : settings().cann_version; }

uint32_t core_count(aclrtDevResLimitType type) {
    return type == ACL_RT_DEV_RES_CUBE_CORE ? settings().ai_cores : settings().vector_cores;
}

}  // namespace

aclError aclInit(const char*) { STATUS_OF{}; }
aclError aclFinalize() { STATUS_OF{}; }
void aclAppLog(aclLogLevel, const char*, const char*, uint32_t, const char*, ...) {}
extern "C" int MsprofRegisterCallback(uint32_t, void*) { return 0; }

const char* aclGetRecentErrMsg() { return take_error_text(); }
aclError aclrtPeekAtLastError(aclrtLastErrLevel) { return device_error(); }
aclError aclrtGetLastError(aclrtLastErrLevel) { return device_error(); }

aclError aclsysGetCANNVersion(aclCANNPackageName package, aclCANNPackageVersion* version) {
    STATUS_OF {
        required(version) = {};
        version_of(package == ACL_PKG_NAME_DRIVER).copy(version->version, kVersionBytes - 1);
        std::sscanf(version->version, "%63[^.].%63[^.].%63[^.].%63s", version->majorVersion, version->minorVersion,
                    version->releaseVersion, version->patchVersion);
    };
}

aclError aclsysGetVersionStr(char* package, char* version) {
    STATUS_OF {
        bool driver = !std::strcmp(&required(package), "driver") || !std::strcmp(package, "firmware");
        std::snprintf(&required(version), kVersionBytes, "%s", version_of(driver).c_str());
    };
}

const char* aclrtGetSocName() {
    static const Symbol symbol(__func__);
    return (Entry{symbol} = [](Call&) {}) == 0 ? settings().soc.c_str() : nullptr;
}

aclError aclrtGetDeviceCount(uint32_t* count) { STATUS_OF { required(count) = devices().size(); }; }
aclError aclrtSetDevice(int32_t index) { STATUS_OF { open_device(index); }; }
aclError aclrtGetDevice(int32_t* index) { STATUS_OF { required(index) = current_device().index; }; }

aclError aclrtResetDevice(int32_t index) {
    STATUS_OF {
        device_at(index);
        close_device();
    };
}

aclError aclrtGetCurrentContext(aclrtContext* context) { STATUS_OF { required(context) = &current_device(); }; }

aclError aclrtGetPrimaryCtxState(int32_t index, uint32_t*, int32_t* active) {
    STATUS_OF { required(active) = device_at(index).default_stream != nullptr; };
}

aclError aclrtSetCurrentContext(aclrtContext context) {
    STATUS_OF {
        for (Device& device : devices())
            if (&device == context) return open_device(device.index);
        throw Failure{kRtNoContext, "The context is not valid."};
    };
}

aclError aclGetDeviceCapability(uint32_t index, aclDeviceInfo what, int64_t* value) {
    STATUS_OF {
        device_at(index);
        switch (what) {
            case ACL_DEVICE_INFO_AI_CORE_NUM: required(value) = settings().ai_cores; break;
            case ACL_DEVICE_INFO_VECTOR_CORE_NUM: required(value) = settings().vector_cores; break;
            case ACL_DEVICE_INFO_L2_SIZE: required(value) = settings().l2_bytes; break;
            default: throw Failure{kRtInvalidParam, "Unknown device capability."};
        }
    };
}

aclError aclrtGetDeviceResLimit(int32_t, aclrtDevResLimitType type, uint32_t* value) {
    STATUS_OF { required(value) = core_count(type); };
}

aclError aclrtGetResInCurrentThread(aclrtDevResLimitType type, uint32_t* value) {
    STATUS_OF { required(value) = core_count(type); };
}

aclError aclrtGetSysParamOpt(aclSysParamOpt which, int64_t* value) { STATUS_OF { required(value) = option(which); }; }
aclError aclrtSetSysParamOpt(aclSysParamOpt which, int64_t value) { STATUS_OF { option(which) = value; }; }
aclError aclrtCtxSetSysParamOpt(aclSysParamOpt which, int64_t value) { STATUS_OF { option(which) = value; }; }

aclError aclrtCtxGetSysParamOpt(aclSysParamOpt which, int64_t* value) {
    STATUS_OF { required(value) = option(which); };
}

aclError aclrtSetDeviceSatMode(aclrtFloatOverflowMode) { STATUS_OF{}; }
aclError aclrtSetOpExecuteTimeOut(uint32_t) { STATUS_OF{}; }
aclError aclrtSetOpWaitTimeout(uint32_t) { STATUS_OF{}; }
