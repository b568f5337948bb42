#include "call.h"

#include <signal.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "device.h"
#include "settings.h"

namespace standin {
namespace {

std::mutex api_mutex;

// Plain arrays, because calls still arrive after a thread's destructors have run.
thread_local char error_text[2048];
thread_local bool error_unread = false;

bool selects(const FaultRule& rule, const char* symbol, Subject subject) {
    return rule.symbol == symbol && (rule.numel < 0 || rule.numel == subject.numel) &&
           (rule.dtype < 0 || rule.dtype == subject.dtype) && rule.min_bytes <= subject.bytes;
}

bool is_due(const FaultRule& rule, size_t index) {
    static auto& matches = *new std::vector<int64_t>(settings().faults.size());
    int64_t count = ++matches[index];
    if ((rule.nth > 0 && count != rule.nth) || (rule.every > 0 && count % rule.every)) return false;
    return rule.once <= 0 || set_marker("fired-" + std::to_string(index));
}

[[noreturn]] void crash(const std::string& last_words) {
    std::fprintf(stderr, "%s\n", last_words.c_str());
    std::fflush(stderr);
    raise(SIGSEGV);
    signal(SIGSEGV, SIG_DFL);  // a handler returned
    raise(SIGSEGV);
    std::abort();
}

}  // namespace

void* new_handle() {
    static uintptr_t last = uintptr_t{0x5a5a} << 48;
    return reinterpret_cast<void*>(last += 16);
}

Symbol::Symbol(const char* name, const char* prefix)
    : name(name), calls(&counter(std::string("calls.") + prefix + name)) {}

Call::Call(const Symbol& symbol) : symbol(symbol), entry_us(now_us()), return_us(entry_us) {
    api_mutex.lock();
    ++*symbol.calls;
}

Call::~Call() {
    api_mutex.unlock();
    wait_until(return_us);
}

Damage Call::inject(Subject subject) {
    Damage damage = Damage::kNone;
    const auto& rules = settings().faults;
    for (size_t index = 0; index < rules.size(); ++index) {
        const FaultRule& rule = rules[index];
        if (!selects(rule, symbol.name, subject) || !is_due(rule, index)) continue;
        ++counter("faults");
        if (rule.kind == "status" || rule.kind == "oom") throw Failure{int(rule.code), rule.text};
        if (rule.kind == "crash") crash(rule.text);
        while (rule.kind == "hang") pause();
        if (rule.kind == "wrong") damage = Damage::kWrongElement;
        if (rule.kind == "nowrite") damage = Damage::kNoWrite;
        if (rule.kind == "overrun") damage = Damage::kOverrun;
        if (rule.kind == "device_fault" || rule.kind == "device_gone")
            plant_device_fault(rule.code, rule.text, rule.kind == "device_gone");
    }
    return damage;
}

void set_error_text(const std::string& text) {
    std::snprintf(error_text, sizeof error_text, "%s", text.c_str());
    error_unread = true;
}

const char* take_error_text() { return std::exchange(error_unread, false) ? error_text : nullptr; }

}  // namespace standin

// The body of each symbol that torch_npu binds at load time and the stand-in does not model.
extern "C" int standin_unmodelled(const char* name) {
    using namespace standin;
    return run_call(Symbol(name), [&](Call&) {
        reject(kRtUnsupported, "unmodelled", name + std::string(" is not modelled (is JIT compilation on?)"));
    });
}
