// libdcmi.so: clock, temperature, power and processes. Each device is chip 0 of the card with its physical id.
#include <unistd.h>

#include "call.h"
#include "device.h"
#include "settings.h"

using namespace standin;

namespace {

constexpr int kDcmiInvalidParam = -8001, kDcmiNotSupported = -8255;
constexpr int kHbmClock = 6, kCurrentCoreClock = 7, kRatedCoreClock = 9;
constexpr int kFirstOtherPid = 5000000;  // above Linux's highest

struct ProcessMemory {
    int pid;
    unsigned long bytes;
};

// DCMI ignores ASCEND_RT_VISIBLE_DEVICES. Null means a device that this process cannot open.
const Device* device_of(int card, int chip) {
    if (card < 0 || card >= settings().devices || chip != 0) throw Failure{kDcmiInvalidParam, "No such device."};
    for (const Device& device : devices())
        if (device.physical == card) return &device;
    return nullptr;
}

unsigned core_mhz(const Device* device) { return device ? device->clock_mhz() : Device(0, 0).clock_mhz(); }

// A 950's driver refuses the first interface, and every other driver the second.
void require_interface(int version) {
    if ((settings().family == k950) != (version == 2)) throw Failure{kDcmiNotSupported, "Not supported."};
}

void read_frequency(const Device* device, int type, unsigned* mhz) {
    switch (type) {
        case kHbmClock: required(mhz) = 1600; break;
        case kCurrentCoreClock: required(mhz) = core_mhz(device); break;
        case kRatedCoreClock: required(mhz) = settings().busy_mhz; break;
        default: throw Failure{kDcmiInvalidParam, "No such clock."};
    }
}

const Device* first_kind(int card, int chip) {
    require_interface(1);
    return device_of(card, chip);
}

const Device* second_kind(int id) {
    require_interface(2);
    return device_of(id, 0);
}

// Even cards lie next to core 1 and odd ones next to core 0, an order that no program would guess.
void read_cores(int card, char* cores, int* length) {
    required(length) = std::sprintf(&required(cores), "%d-%d", 1 - card % 2, 1 - card % 2);
}

// Lists the caller too, once it has opened the device.
void read_processes(const Device* device, ProcessMemory* processes, int* count) {
    required(processes), required(count) = 0;
    if (device && device->default_stream) processes[(*count)++] = {getpid(), device->used_bytes};
    for (int i = 0; i < settings().other_processes; ++i) processes[(*count)++] = {kFirstOtherPid + i, 1 << 30};
}

}  // namespace

extern "C" {

int dcmi_init() { STATUS_OF { require_interface(1); }; }
int dcmiv2_init() { STATUS_OF { require_interface(2); }; }

int dcmi_get_card_id_device_id_from_logicid(int* card, int* chip, unsigned id) {
    STATUS_OF { first_kind(id, 0), required(card) = id, required(chip) = 0; };
}

int dcmi_get_device_frequency(int card, int chip, int type, unsigned* mhz) {
    STATUS_OF { read_frequency(first_kind(card, chip), type, mhz); };
}

int dcmiv2_get_device_frequency(int id, int type, unsigned* mhz) {
    STATUS_OF { read_frequency(second_kind(id), type, mhz); };
}

int dcmi_get_device_temperature(int card, int chip, int* celsius) {
    STATUS_OF { first_kind(card, chip), required(celsius) = settings().temperature_c; };
}

int dcmiv2_get_device_temperature(int id, int* celsius) {
    STATUS_OF { second_kind(id), required(celsius) = settings().temperature_c; };
}

int dcmi_get_device_power_info(int card, int chip, int* power) {
    STATUS_OF { first_kind(card, chip), required(power) = 950; };
}

int dcmi_get_affinity_cpu_info_by_device_id(int card, int chip, char* cores, int* length) {
    STATUS_OF { first_kind(card, chip), read_cores(card, cores, length); };
}

int dcmiv2_get_affinity_cpu_info_by_dev_id(int id, char* cores, int* length) {
    STATUS_OF { second_kind(id), read_cores(id, cores, length); };
}

int dcmi_get_device_resource_info(int card, int chip, ProcessMemory* processes, int* count) {
    STATUS_OF { read_processes(first_kind(card, chip), processes, count); };
}

int dcmiv2_get_device_proc_mem_info(int id, ProcessMemory* processes, int* count) {
    STATUS_OF { read_processes(second_kind(id), processes, count); };
}

}  // extern "C"
