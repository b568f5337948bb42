// What this process did, kept in files as it happens so that it survives a crash or a kill.
#pragma once

#include <cstdint>
#include <string>

namespace standin {

// A named integer in reports/N.counters, which is mapped into memory. Look it up once and keep the reference.
int64_t& counter(const std::string& name);

inline void raise_to(int64_t& peak, int64_t value) { peak = value > peak ? value : peak; }

// Appends a line to reports/N.violations.
void violation(const char* kind, const std::string& detail);

// Records a violation and fails the current call with `code`.
[[noreturn]] void reject(int code, const char* kind, const std::string& detail);

// N: how many processes used this card before this one.
int process_number();

// Creates the file in the card's state folder, and tells whether this call was the one to create it.
bool set_marker(const std::string& name);
bool has_marker(const std::string& name);

}  // namespace standin
