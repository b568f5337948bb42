// Opaque handles. Each is a number that is never reused and does not fit in 32 bits, so a stale,
// truncated or mistyped handle is always recognised.
#pragma once

#include <unordered_map>

#include "report.h"

namespace standin {

using Handle = const void*;

void* new_handle();

template <class T>
class Handles {
public:
    // `noun` names the counters live.<noun> and peak.<noun>; `misuse` is the kind of violation.
    Handles(const std::string& noun, const char* misuse, int code)
        : misuse_(misuse), code_(code), live_(counter("live." + noun)), peak_(counter("peak." + noun)) {}

    void* add(T item) {
        void* handle = new_handle();
        items_.emplace(handle, std::move(item));
        raise_to(peak_, ++live_);
        return handle;
    }

    T* find(Handle handle) {
        auto found = items_.find(handle);
        return found == items_.end() ? nullptr : &found->second;
    }

    T& at(Handle handle, const char* what) {
        if (T* item = find(handle)) return *item;
        reject(code_, misuse_, what + std::string(" is not live: it was freed already, or never made"));
    }

    T take(Handle handle, const char* what) {
        T item = std::move(at(handle, what));
        items_.erase(handle);
        --live_;
        return item;
    }

    size_t size() const { return items_.size(); }
    auto begin() { return items_.begin(); }
    auto end() { return items_.end(); }

private:
    const char* misuse_;
    int code_;
    int64_t &live_, &peak_;
    std::unordered_map<Handle, T> items_;
};

}  // namespace standin
