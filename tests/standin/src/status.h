// Status codes, and the exception that carries one to the edge of the C API.
#pragma once

#include <string>

namespace standin {

enum Code : int {
    kAclInvalidParam = 100000,
    kNullPointer = 161001,
    kInvalidParam = 161002,
    kRuntimeError = 361001,
    kInner = 561000,
    kNoKernel = 561103,
    kRtInvalidParam = 107000,
    kRtInvalidDevice = 107001,
    kRtNoContext = 107002,
    kRtBadStream = 107003,
    kRtNoTimestamp = 107006,
    kRtCaptureDependency = 107024,
    kRtModelCaptured = 107026,
    kRtStreamCaptured = 107027,
    kRtEventCaptured = 107028,
    kRtStreamNotCaptured = 107029,
    kRtCaptureMode = 107030,
    kRtCaptureThread = 107038,
    kRtUnsupported = 207000,
    kRtOutOfMemory = 207001,
    kRtNoEvents = 207007,
    kRtDeviceSetup = 507033,
    kRtVectorCoreFault = 507035,
    kRtSyncTimeout = 507046,
};

struct Failure {
    int code;
    std::string text;  // what aclGetRecentErrMsg returns next
};

}  // namespace standin
