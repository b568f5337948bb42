#include "device.h"

#include <chrono>
#include <cmath>
#include <random>
#include <thread>

#include "capture.h"
#include "settings.h"
#include "status.h"

namespace standin {
namespace {

constexpr double kSleepMarginUs = 300;  // a sleep may overshoot by this much, so the rest is spun
constexpr uint64_t kTasksBetweenFetches = 64;

thread_local Device* current = nullptr;

struct Health {
    Failure fault{0, ""};
    bool surfaced = false;
};

Health& health() {
    static Health& state = *new Health;
    return state;
}

std::string gone_marker(const Device& device) { return "gone-" + std::to_string(device.physical); }

// Like CANN, stops without a word at the first id that is malformed, unknown or out of order.
std::vector<int> visible_ids() {
    std::vector<int> ids;
    const char* text = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
    if (!text) {
        for (int id = 0; id < settings().devices; ++id) ids.push_back(id);
        return ids;
    }
    while (std::isdigit(*text)) {
        char* end;
        long id = std::strtol(text, &end, 10);
        if (id >= settings().devices || (!ids.empty() && id <= ids.back())) break;
        ids.push_back(id);
        if (*end != ',') break;
        text = end + 1;
    }
    return ids;
}

// Log-normal with mean 1 and a standard deviation of `jitter`.
double noise() {
    if (settings().jitter == 0) return 1;
    static std::mt19937_64 random(settings().seed * 1000003 + process_number());
    static const double sigma = std::sqrt(std::log1p(settings().jitter * settings().jitter));
    static std::lognormal_distribution<double> factor(-sigma * sigma / 2, sigma);
    return factor(random);
}

}  // namespace

double now_us() {
    using Clock = std::chrono::steady_clock;
    static const auto origin = Clock::now();
    return std::chrono::duration<double, std::micro>(Clock::now() - origin).count();
}

void wait_until(double time_us) {
    for (double left; (left = time_us - now_us()) > 0;)
        if (left > 2 * kSleepMarginUs)
            std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(left - kSleepMarginUs));
}

double host_stall_us() {
    static std::mt19937_64 random(settings().seed * 999983 + process_number());
    return std::bernoulli_distribution(settings().stall_share)(random) ? settings().stall_ms * 1e3 : 0;
}

Device::Device(int index, int physical) : index(index), physical(physical), l2(settings().l2_bytes) {}

double Device::run(double start_us, double work_us) {
    const Settings& card = settings();
    if (start_us - idle_since_us > card.cooldown_ms * 1e3) busy_us = 0;
    double speed = card.idle_mhz / card.busy_mhz;
    double slow_us = std::min(work_us / speed, std::max(0.0, card.ramp_ms * 1e3 - busy_us));
    double duration_us = slow_us + (work_us - slow_us * speed);
    busy_us += duration_us;
    idle_since_us = std::max(idle_since_us, start_us + duration_us);
    return duration_us;
}

double Device::clock_mhz() const {
    const Settings& card = settings();
    double idle_us = now_us() - idle_since_us;  // negative while work is queued
    double done_us = idle_us > card.cooldown_ms * 1e3 ? 0 : std::max(0.0, busy_us + std::min(0.0, idle_us));
    return done_us >= card.ramp_ms * 1e3 ? card.busy_mhz : card.idle_mhz;
}

std::deque<Device>& devices() {
    static auto& visible = *[] {
        auto* made = new std::deque<Device>;
        for (int id : visible_ids()) made->emplace_back(made->size(), id);
        return made;
    }();
    return visible;
}

Device& device_at(int64_t index) {
    if (index < 0 || index >= int64_t(devices().size()))
        throw Failure{kRtInvalidDevice, "Device " + std::to_string(index) + " is out of range: " +
                                            std::to_string(devices().size()) + " are visible."};
    return devices()[index];
}

void open_device(int index) {
    Device& device = device_at(index);
    if (!device.default_stream) {
        if (has_marker(gone_marker(device)))
            throw Failure{kRtDeviceSetup, "Device " + std::to_string(index) + " cannot be opened."};
        device.default_stream = streams().add({&device});
        counter("device") = device.physical;
    }
    current = &device;
}

void close_device() { current = nullptr; }

Device& current_device() {
    if (!current) throw Failure{kRtNoContext, "This thread has no context: call aclrtSetDevice."};
    return *current;
}

void plant_device_fault(int code, const std::string& text, bool permanent) {
    health().fault = {code, text};
    if (permanent) set_marker(gone_marker(current ? *current : device_at(0)));
}

void surface_device_fault() {
    health().surfaced = health().fault.code != 0;
    require_healthy();
}

void require_healthy() {
    if (health().surfaced) throw health().fault;
}

int device_error() { return health().surfaced ? health().fault.code : 0; }

double Stream::next_start(double& host_us) {
    static int64_t& peak = counter("peak.pending");
    if (!of_model && pending.size() >= settings().max_pending && pending.front().end_us > host_us) {
        violation("stream_full", "a launch had to wait behind " + std::to_string(pending.size()) + " pending tasks");
        host_us = pending[pending.size() / 2].end_us;  // half, so that one overrun is not reported per task
    }
    while (!pending.empty() && pending.front().end_us <= host_us) pending.pop_front();
    if (++tasks % kTasksBetweenFetches == 0) fetch_until(host_us);
    if (!of_model) raise_to(peak, pending.size() + 1);
    return std::max(host_us, end_us);
}

double Stream::queue_kernel(double& host_us, double work_us, Range written, std::array<Range, 2> read) {
    start_us = next_start(host_us);
    end_us = start_us + device->run(start_us, work_us * noise());
    pending.push_back({end_us, written, read});
    return end_us;
}

double Stream::queue_marker(double& host_us, double duration_us) {
    end_us = next_start(host_us) + duration_us;
    pending.push_back({end_us, {}, {}});
    return end_us;
}

Handles<Stream>& streams() {
    static auto& table = *new Handles<Stream>("streams", "bad_stream", kRtBadStream);
    return table;
}

Stream& stream_at(Handle handle) {
    Device& device = current_device();
    Stream& stream = streams().at(handle ? handle : device.default_stream, "the stream");
    if (stream.device != &device) reject(kRtBadStream, "bad_stream", "the stream belongs to another device");
    return stream;
}

bool in_use(Range range, bool reads_too) {
    double now = now_us();
    auto uses = [&](const Stream& stream) {
        for (auto task = stream.pending.rbegin(); task != stream.pending.rend() && task->end_us > now; ++task) {
            if (task->written.overlaps(range)) return true;
            if (reads_too && (task->read[0].overlaps(range) || task->read[1].overlaps(range))) return true;
        }
        return false;
    };
    for (auto& [handle, stream] : streams())
        if (uses(stream)) return true;
    for (auto& [handle, model] : models())
        if (uses(model.stream)) return true;
    return false;
}

}  // namespace standin
