#include "report.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "settings.h"
#include "status.h"

namespace standin {
namespace {

struct Slot {  // report.py reads this layout
    char name[56];
    int64_t value;
};

constexpr size_t kSlots = 512;

[[noreturn]] void die(const std::string& what) {
    std::perror(("stand-in: " + what).c_str());
    std::abort();
}

struct Files {
    Files() {
        int file;
        for (;; ++number) {
            stem = settings().folder + "/reports/" + std::to_string(number);
            file = open((stem + ".counters").c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
            if (file >= 0) break;
            if (errno != EEXIST) die(stem);
        }
        if (ftruncate(file, kSlots * sizeof(Slot))) die(stem);
        void* mapped = mmap(nullptr, kSlots * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (mapped == MAP_FAILED) die(stem);
        close(file);
        slots = static_cast<Slot*>(mapped);
        slots[0] = {"pid", getpid()};
        slots[1] = {"exited", 0};
    }

    int number = 0;
    std::string stem;
    Slot* slots;
    std::mutex mutex;
};

Files* opened = nullptr;

Files& files() {
    static Files& made = *(opened = new Files);
    return made;
}

__attribute__((destructor)) void mark_exit() {
    if (opened && opened->slots[0].value == getpid()) opened->slots[1].value = 1;
}

std::string marker_path(const std::string& name) { return settings().folder + "/state/" + name; }

}  // namespace

int64_t& counter(const std::string& name) {
    std::lock_guard lock(files().mutex);
    for (Slot* slot = files().slots; slot < files().slots + kSlots; ++slot) {
        if (!slot->name[0]) name.copy(slot->name, sizeof slot->name - 1);
        if (!std::strncmp(slot->name, name.c_str(), sizeof slot->name - 1)) return slot->value;
    }
    die("out of counters");
}

void violation(const char* kind, const std::string& detail) {
    FILE* file = std::fopen((files().stem + ".violations").c_str(), "ae");
    if (!file) die(files().stem);
    std::fprintf(file, "%s\t%s\n", kind, detail.c_str());
    std::fclose(file);
}

void reject(int code, const char* kind, const std::string& detail) {
    violation(kind, detail);
    throw Failure{code, detail};
}

int process_number() { return files().number; }

bool set_marker(const std::string& name) {
    int file = open(marker_path(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file >= 0 && close(file) == 0;
}

bool has_marker(const std::string& name) { return access(marker_path(name).c_str(), F_OK) == 0; }

}  // namespace standin
