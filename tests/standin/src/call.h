// The frame around every exported function: lock, count, planted faults, error text and host time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "status.h"

namespace standin {

struct Symbol {
    // `prefix` tells a custom package's calls from the built-in's in the report.
    explicit Symbol(const char* name, const char* prefix = "");

    const char* name;
    int64_t* calls;
};

// What a fault can select a call by.
struct Subject {
    int64_t numel = -1, dtype = -1, bytes = -1;
};

enum class Damage { kNone, kWrongElement, kNoWrite, kOverrun };

class Call {
public:
    explicit Call(const Symbol& symbol);
    ~Call();  // unlocks, then waits until return_us

    // Sets off the faults planted on this call. Those that spoil a result are left to the caller.
    Damage inject(Subject subject = {});

    const Symbol& symbol;
    const double entry_us;
    double return_us;
};

void set_error_text(const std::string& text);
const char* take_error_text();

// For functions that call `inject` themselves, once they know their subject.
template <class F>
int run_call(const Symbol& symbol, F body) {
    Call call(symbol);
    try {
        body(call);
        return 0;
    } catch (const Failure& failure) {
        set_error_text(failure.text);
        return failure.code;
    }
}

struct Entry {
    template <class F>
    int operator=(F body) const {
        return run_call(symbol, [&](Call& call) {
            call.inject();
            body(call);
        });
    }

    const Symbol& symbol;
};

// Opens the body of an exported function that returns a status: `STATUS_OF { ... };`
#define STATUS_OF                                  \
    static const standin::Symbol symbol(__func__); \
    return standin::Entry{symbol} = [&]([[maybe_unused]] standin::Call & call)

template <class T>
T& required(T* pointer, int code = kRtInvalidParam) {
    if (!pointer) throw Failure{code, "A required pointer is null."};
    return *pointer;
}

}  // namespace standin
