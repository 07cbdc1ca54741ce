// Buys a lot when the last price rises and sells one when it falls, until the feed ends.
// It trades one instrument, and prints each tick, order and fill.
//
//   strategy shm://ticks shm://gateway [KEY_FILE]

#include <iostream>
#include <set>
#include <thread>
#include <tickwire.hpp>

using tickwire::price_text;

namespace {

// The session sends no orders while this feed has a gap or is stale.
tickwire::Session guarded_session(const char *url, const char *key_file,
                                  const tickwire::Health &health) {
    tw_health *const guards[] = {health.raw()};
    auto options = tickwire::make<tw_session_options>();
    options.key_file = key_file;
    options.guards = guards;
    options.guard_count = 1;
    options.cancel_on_disconnect = true;
    return tickwire::Session(url, "momentum", options);
}

class Momentum {
public:
    Momentum(const char *feed, const char *gateway, const char *key_file)
        : feed_(feed), session_(guarded_session(gateway, key_file, feed_.health())) {}

    void run() {
        const auto on_feed = [this](const tw_subscriber_event &event) { hear(event); };
        const auto on_session = [this](const tw_session_event &event) { hear(event); };
        session_.wait_ready(std::chrono::seconds(120), on_session);
        std::cout << "ready" << std::endl;
        while (!feed_.has_ended() || !unsettled_.empty()) {
            if (feed_.poll(64, on_feed) + session_.poll(64, on_session) == 0) {
                std::cout.flush();
                std::this_thread::yield(); // With a core of its own, it would spin instead.
            }
        }
        std::cout << "traded " << traded_ << std::endl;
    }

private:
    void hear(const tw_subscriber_event &event) {
        if (event.kind != TW_SUBSCRIBER_MESSAGE) {
            std::cerr << event.text << '\n';
        } else if (const auto tick = tickwire::tick_in(*event.message)) {
            trade(*tick);
        }
    }

    void trade(const tw_tick &tick) {
        const tw_level &best = tick.levels[0];
        std::cout << "tick " << tick.instrument << ' ' << tick.time_ns << ' '
                  << price_text(tick.last) << ' ' << best.bid_size << ' ' << price_text(best.bid)
                  << ' ' << price_text(best.ask) << ' ' << best.ask_size << '\n';
        const tw_price before = last_;
        last_ = tick.last;
        const bool buys = last_ > before;
        const tw_price limit = buys ? best.ask : best.bid;
        if (last_ == before || before == TW_PRICE_ABSENT || last_ == TW_PRICE_ABSENT ||
            limit == TW_PRICE_ABSENT) {
            return;
        }
        auto order = tickwire::limit_order("8001", tick.instrument,
                                           buys ? TW_SIDE_BUY : TW_SIDE_SELL, 1, limit);
        order.time_in_force = TW_TIME_IN_FORCE_IOC;
        if (const auto sent = session_.send(order)) {
            unsettled_.insert(sent.id);
            std::cout << "order " << sent.id << (buys ? " buy " : " sell ") << price_text(limit)
                      << '\n';
        } else {
            std::cout << "unsent " << tw_last_error() << '\n';
        }
    }

    void hear(const tw_session_event &event) {
        if (event.kind == TW_SESSION_REPORT) {
            count(*event.report);
            if (event.report->open == 0) unsettled_.erase(event.report->order_id);
        } else if (event.kind != TW_SESSION_OUTCOME) {
            std::cerr << event.text << '\n';
        } else if (event.outcome != TW_OUTCOME_ACCEPTED) {
            unsettled_.erase(event.id);
            std::cout << "failed " << event.id << ' ' << event.outcome << '\n';
        }
    }

    void count(const tw_report &report) {
        if (report.kind != TW_REPORT_FILL && report.kind != TW_REPORT_BUSTED) return;
        const bool is_fill = report.kind == TW_REPORT_FILL, buys = report.side == TW_SIDE_BUY;
        const int64_t lots = report.fill_quantity;
        traded_ += buys == is_fill ? lots : -lots;
        std::cout << (is_fill ? "fill " : "bust ") << report.order_id << (buys ? " buy " : " sell ")
                  << price_text(report.fill_price) << '\n';
    }

    tickwire::Subscriber feed_;
    tickwire::Session session_;
    tw_price last_ = TW_PRICE_ABSENT;
    // Orders that may still fill. An order is no longer in flight once it has been accepted.
    std::set<uint64_t> unsettled_;
    // Lots bought less lots sold.
    int64_t traded_ = 0;
};

} // namespace

int main(int argc, char **argv) try {
    if (argc != 3 && argc != 4) {
        std::cerr << "usage: strategy FEED GATEWAY [KEY_FILE]\n";
        return 2;
    }
    Momentum(argv[1], argv[2], argv[3]).run(); // With no third argument, argv[3] is null.
} catch (const std::exception &error) {
    std::cerr << "strategy: " << error.what() << '\n';
    return 1;
}
