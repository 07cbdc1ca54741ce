// Feeds, plain requests, the market types and histograms from C, and the mistakes that C allows.
// Its arguments are the endpoints of a feed and of a server.

#include <float.h>

#include "expect.h"

#define SECONDS(count) ((count)*UINT64_C(1000000000))

static const char *feed_url, *server_url;

static tw_bytes bytes_of(const char *text) { return (tw_bytes){text, strlen(text)}; }

static bool holds(tw_bytes bytes, const char *text) {
    return bytes.len == strlen(text) && memcmp(bytes.data, text, bytes.len) == 0;
}

// Both ends of a feed, and what the subscriber has been told.
typedef struct Feed {
    tw_publisher *publisher;
    tw_subscriber *subscriber;
    uint64_t kinds[32];
    uint64_t next, lost;
    tw_message message;
    char payload[512];
    tw_subscriber_event last;
} Feed;

static void on_feed(void *context, const tw_subscriber_event *event) {
    Feed *feed = context;
    feed->kinds[event->kind]++;
    feed->last = *event;
    EXPECT((event->kind == TW_SUBSCRIBER_MESSAGE) == (event->text[0] == '\0'));
    if (event->kind == TW_SUBSCRIBER_MESSAGE) {
        feed->message = *event->message;
        memcpy(feed->payload, event->message->payload.data, event->message->payload.len);
        feed->message.payload.data = feed->payload;
        feed->next = event->message->sequence + 1;
    } else if (event->kind == TW_SUBSCRIBER_GAP) {
        EXPECT(event->first == feed->next);
        feed->next += event->count;
        feed->lost += event->count;
    }
}

static void on_publisher(void *context, const tw_publisher_event *event) {
    const Feed *feed = context;
    if (event->kind == TW_PUBLISHER_SNAPSHOT_WANTED) {
        OK(tw_publisher_snapshot_push(feed->publisher, 300, event->last, bytes_of("the book")));
        OK(tw_publisher_snapshot_complete(feed->publisher));
    }
}

static void turn(Feed *feed) {
    OK(tw_publisher_poll(feed->publisher, 8, on_publisher, feed, NULL));
    OK(tw_subscriber_poll(feed->subscriber, 1, on_feed, feed, NULL));
}

static Feed open_feed(tw_publisher_options publishing, const tw_subscriber_options *subscribing) {
    Feed feed = {.next = 1};
    publishing.size = sizeof publishing;
    publishing.heartbeat_ns = publishing.heartbeat_ns ? publishing.heartbeat_ns : SECONDS(30);
    OK(tw_subscriber_open(feed_url, subscribing, &feed.subscriber));
    OK(tw_publisher_open(feed_url, &publishing, &feed.publisher));
    return feed;
}

static void free_feed(const Feed *feed) {
    OK(tw_publisher_free(feed->publisher));
    OK(tw_subscriber_free(feed->subscriber));
}

static tw_fault fault_of(tw_health *health) {
    tw_fault fault = TW_FAULT_OTHER;
    OK(tw_health_fault(health, &fault));
    return fault;
}

static void prices_are_exact(void) {
    tw_price price = 0;
    char text[TW_DECIMAL_TEXT_SIZE];
    OK(tw_price_parse("3667.4", &price));
    EXPECT(price == INT64_C(3667400000000) && tw_price_from_double(3667.3999999999996) == price);
    EXPECT(tw_price_from_double(DBL_MAX) == TW_PRICE_ABSENT && tw_price_to_double(price) == 3667.4);
    OK(tw_price_format(-price, text, 8));
    EXPECT(strcmp(text, "-3667.4") == 0);
    FAILS(tw_price_format(-price, text, 7), TW_INVALID, "8 bytes");
    FAILS(tw_price_parse("12,5", &price), TW_INVALID, "12,5");
    OK(tw_amount_format(tw_amount_from_double(-38671234567.5), text, sizeof text));
    EXPECT(strcmp(text, "-38671234567.5") == 0);
}

static void every_field_of_a_tick_crosses(void) {
    Feed feed = open_feed((tw_publisher_options){.epoch = 77}, NULL);
    tw_tick sent = {.size = sizeof sent}, got = {.size = sizeof got};
    OK(tw_tick_init(&sent, "SPC a2409&m2409 with a name of 44 bytes, all"));
    EXPECT(sent.last == TW_PRICE_ABSENT && sent.levels[4].ask == TW_PRICE_ABSENT);
    sent.time_ns = 1, sent.received_ns = 2, sent.last = 3, sent.volume = 4, sent.open_interest = 5;
    sent.turnover = (tw_amount){6, -7}, sent.previous_settlement = 8, sent.upper_limit = 9;
    sent.lower_limit = 10, sent.last_size = 11, sent.trading_day = 20181015, sent.exchange = 200;
    sent.status = TW_TRADING_STATUS_OPEN, sent.kind = TW_TICK_KIND_TRADE;
    sent.levels[3] = (tw_level){12, 13, 14, 15};
    OK(tw_publisher_publish_tick(feed.publisher, &sent, NULL));
    UNTIL(feed.kinds[TW_SUBSCRIBER_STARTED], turn(&feed))
    EXPECT(feed.last.epoch == 77 && feed.last.first == 1);
    UNTIL(feed.next == 2, turn(&feed))

    uint64_t key = 0;
    OK(tw_instrument_key(sent.instrument, &key));
    EXPECT(feed.message.key == key && feed.message.payload_type == TW_PAYLOAD_TICK);
    EXPECT(llabs(tw_now_ns() - feed.message.sent_ns) < (int64_t)SECONDS(120));
    OK(tw_tick_decode(feed.message.payload, &got));
    EXPECT(memcmp(&sent, &got, offsetof(tw_tick, kind) + 1) == 0);

    char buffer[sizeof(tw_tick)] = {0};
    size_t len = 0;
    OK(tw_tick_encode(&sent, buffer, sizeof buffer, &len));
    EXPECT(len == feed.message.payload.len && memcmp(buffer, feed.payload, len) == 0);
    FAILS(tw_tick_encode(&sent, buffer, len - 1, &len), TW_INVALID, "room");
    FAILS(tw_tick_decode((tw_bytes){buffer, len - 1}, &got), TW_INVALID, "a tick");
    sent.status = 99;
    FAILS(tw_publisher_publish_tick(feed.publisher, &sent, NULL), TW_INVALID, "`status`");
    memset(sent.instrument, 'x', sizeof sent.instrument);
    FAILS(tw_publisher_publish_tick(feed.publisher, &sent, NULL), TW_INVALID, "`instrument`");
    free_feed(&feed);
}

static void write_sevens(void *context, void *buffer, size_t len) {
    memset(buffer, '7', len);
    FAILS(tw_publisher_end(context), TW_BUSY, "callback");
    FAILS(tw_publisher_free(context), TW_BUSY, "callback");
}

static void a_feed_allocates_nothing_and_its_health_shows_faults(void) {
    Feed feed = open_feed((tw_publisher_options){0}, NULL);
    tw_health *health = NULL;
    tw_inbox *inbox = NULL;
    tw_monitor *monitor = NULL;
    OK(tw_subscriber_health(feed.subscriber, &health));
    OK(tw_subscriber_monitor(feed.subscriber, &monitor));
    OK(tw_publisher_inbox(feed.publisher, &inbox));
    EXPECT(fault_of(health) == TW_FAULT_STALE);
    OK(tw_inbox_publish(inbox, 300, 9, bytes_of("queued")));
    UNTIL(feed.next == 2 && fault_of(health) == TW_FAULT_NONE, turn(&feed))
    EXPECT(holds(feed.message.payload, "queued") && feed.message.key == 9);

    const size_t before = allocations;
    for (uint64_t expected = 2, sequence = 0; expected <= 1000; expected++) {
        OK(tw_publisher_publish_with(feed.publisher, 0, 0, 3, write_sevens, feed.publisher,
                                     &sequence));
        UNTIL(feed.next == expected + 1, turn(&feed))
        EXPECT(sequence == expected && holds(feed.message.payload, "777"));
    }
    EXPECT(allocations == before);

    OK(tw_publisher_set_source(feed.publisher, TW_SOURCE_DOWN));
    UNTIL(feed.kinds[TW_SUBSCRIBER_SOURCE], turn(&feed))
    EXPECT(feed.last.source == TW_SOURCE_DOWN);
    UNTIL(fault_of(health) == TW_FAULT_SOURCE_DOWN, turn(&feed))
    free_feed(&feed);

    uint64_t delivered = 0;
    OK(tw_monitor_counter(monitor, "delivered", &delivered));
    EXPECT(delivered == 1000);
    FAILS(tw_monitor_counter(monitor, "deliverd", &delivered), TW_NOT_FOUND, "\"delivered\"");
    FAILS(tw_inbox_publish(inbox, 0, 0, bytes_of("late")), TW_CLOSED, "has ended");
    tw_monitor_free(monitor);
    tw_inbox_free(inbox);
    tw_health_free(health);
}

static void a_reader_that_falls_behind_gets_the_exact_gap(void) {
    Feed feed = open_feed((tw_publisher_options){.heartbeat_ns = SECONDS(1) / 50}, NULL);
    tw_health *health = NULL;
    OK(tw_subscriber_health(feed.subscriber, &health));
    OK(tw_publisher_publish(feed.publisher, 0, 0, bytes_of("first"), NULL));
    UNTIL(feed.next == 2, turn(&feed))
    const char filler[500] = {0};
    const uint64_t count = 100000;
    for (uint64_t sequence = 1; sequence < count;) {
        const tw_status status = tw_publisher_publish(feed.publisher, 0, 0,
                                                      (tw_bytes){filler, sizeof filler}, &sequence);
        EXPECT(status == TW_OK || status == TW_FULL);
    }
    UNTIL(feed.next == count + 1, for (int step = 0; step < 100; step++) turn(&feed))
    EXPECT(feed.lost > 0 && feed.lost + feed.kinds[TW_SUBSCRIBER_MESSAGE] == count);
    UNTIL(fault_of(health) == TW_FAULT_GAP, turn(&feed))
    OK(tw_subscriber_clear_gaps(feed.subscriber));
    UNTIL(fault_of(health) == TW_FAULT_NONE, turn(&feed))
    tw_health_free(health);
    free_feed(&feed);
}

static void a_snapshot_is_written_in_the_callback(void) {
    const tw_subscriber_options subscribing = {
        .size = sizeof subscribing, .recovery = &server_url, .recovery_count = 1};
    const tw_publisher_options publishing = {.recovery = server_url,
                                             .snapshots = TW_SNAPSHOTS_APPLICATION};
    Feed feed = open_feed(publishing, &subscribing);
    FAILS(tw_publisher_snapshot_complete(feed.publisher), TW_INVALID, "no snapshot is wanted");
    OK(tw_publisher_publish(feed.publisher, 0, 0, bytes_of("first"), NULL));
    UNTIL(feed.next == 2 && feed.kinds[TW_SUBSCRIBER_RECOVERY_UP], turn(&feed))
    OK(tw_subscriber_request_snapshot(feed.subscriber));
    UNTIL(feed.kinds[TW_SUBSCRIBER_SNAPSHOT_ENDED], turn(&feed))
    EXPECT(feed.last.last == 1 && feed.message.origin == TW_ORIGIN_SNAPSHOT);
    EXPECT(holds(feed.message.payload, "the book") && feed.message.key == 1);
    free_feed(&feed);
}

// A client and a server, and what they have been told.
typedef struct Pair {
    tw_client *client;
    tw_server *server;
    tw_ticket held;
    uint64_t kinds[8], last_id, follow_ups;
} Pair;

static void on_server(void *context, const tw_server_event *event) {
    Pair *pair = context;
    if (event->kind != TW_SERVER_REQUEST) return;
    if (holds(event->payload, "hold")) {
        pair->held = event->ticket;
    } else {
        OK(tw_server_reply(pair->server, event->ticket, event->payload));
        FAILS(tw_server_poll(pair->server, 1, on_server, pair, NULL), TW_BUSY, "callback");
    }
}

static void on_client(void *context, const tw_client_event *event) {
    Pair *pair = context;
    pair->kinds[event->kind]++;
    pair->last_id = event->id;
    if (event->kind == TW_CLIENT_RESPONSE) EXPECT(holds(event->payload, "echo"));
    if (event->kind == TW_CLIENT_RESPONSE && pair->follow_ups > 0) {
        pair->follow_ups--;
        OK(tw_client_request(pair->client, bytes_of("echo"), NULL));
    }
}

static void exchange(Pair *pair) {
    OK(tw_server_poll(pair->server, 1, on_server, pair, NULL));
    OK(tw_client_poll(pair->client, 1, on_client, pair, NULL));
}

static void requests_are_answered_at_once_or_later_with_no_allocation(void) {
    Pair pair = {.follow_ups = 999};
    const tw_client_options options = {.size = sizeof options, .timeout_ns = SECONDS(120)};
    OK(tw_client_open(server_url, &options, &pair.client));
    FAILS(tw_client_request(pair.client, bytes_of("echo"), NULL), TW_CLOSED, "not connected");
    OK(tw_server_open(server_url, NULL, &pair.server));
    UNTIL(pair.kinds[TW_CLIENT_CONNECTED], exchange(&pair))

    const size_t before = allocations;
    uint64_t id = 0;
    OK(tw_client_request(pair.client, bytes_of("echo"), NULL));
    UNTIL(pair.kinds[TW_CLIENT_RESPONSE] == 1000, exchange(&pair))
    EXPECT(allocations == before);

    OK(tw_client_request(pair.client, bytes_of("hold"), &id));
    UNTIL(pair.held.id == id, exchange(&pair))
    FAILS(tw_server_reply(pair.server, (tw_ticket){12345, id}, bytes_of("echo")), TW_CLOSED, "");
    OK(tw_server_reply(pair.server, pair.held, bytes_of("echo")));
    UNTIL(pair.last_id == id, exchange(&pair))
    OK(tw_server_send(pair.server, pair.held.client, bytes_of("news")));
    UNTIL(pair.kinds[TW_CLIENT_MESSAGE], exchange(&pair))

    OK(tw_client_request(pair.client, bytes_of("hold"), &id));
    OK(tw_server_disconnect(pair.server, pair.held.client));
    UNTIL(pair.kinds[TW_CLIENT_IN_DOUBT], exchange(&pair))
    EXPECT(pair.last_id == id && pair.kinds[TW_CLIENT_DISCONNECTED] == 1);
    OK(tw_client_free(pair.client));
    OK(tw_server_free(pair.server));
}

static void a_histogram_has_the_recorded_samples(void) {
    tw_recorder *recorder = NULL;
    tw_monitor *monitor = NULL;
    tw_histogram *early = NULL, *late = NULL, *between = NULL;
    OK(tw_recorder_new(&recorder));
    OK(tw_recorder_monitor(recorder, &monitor));
    OK(tw_recorder_record(recorder, 5000));
    OK(tw_monitor_latency(monitor, &early));
    for (int64_t nanos = 1; nanos <= 1000; nanos++) OK(tw_recorder_record(recorder, nanos));
    OK(tw_recorder_record(recorder, -1));
    OK(tw_monitor_latency(monitor, &late));
    OK(tw_histogram_since(late, early, &between));
    tw_latency latency = {.size = sizeof latency};
    uint64_t nanos = 0;
    OK(tw_histogram_summary(between, &latency));
    EXPECT(latency.count == 1000 && latency.negative == 1 && latency.p50_ns == 500);
    EXPECT(latency.p99_ns == 990 && latency.max_ns == 1000);
    OK(tw_histogram_percentile(between, 25, &nanos));
    EXPECT(nanos == 250);
    FAILS(tw_histogram_percentile(between, 101, &nanos), TW_INVALID, "101");
    tw_histogram_free(early), tw_histogram_free(late), tw_histogram_free(between);
    tw_monitor_free(monitor);
    tw_recorder_free(recorder);
}

static void each_mistake_is_an_error_that_names_it(void) {
    Feed feed = open_feed((tw_publisher_options){0}, NULL);
    tw_subscriber *other = feed.subscriber;
    FAILS(tw_subscriber_open("smh://ticks", NULL, &other), TW_ENDPOINT, "smh://ticks");
    EXPECT(other == NULL);
    FAILS(tw_subscriber_open(NULL, NULL, &other), TW_INVALID, "`url` is null");
    FAILS(tw_subscriber_open("shm://\xff", NULL, &other), TW_INVALID, "UTF-8");
    FAILS(tw_subscriber_open(feed_url, NULL, NULL), TW_INVALID, "`out` is null");
    FAILS(tw_subscriber_poll(NULL, 1, on_feed, NULL, NULL), TW_INVALID, "`subscriber` is null");
    FAILS(tw_subscriber_poll(feed.subscriber, 1, NULL, NULL, NULL), TW_INVALID, "`handler`");
    FAILS(tw_publisher_publish(feed.publisher, 0, 0, (tw_bytes){NULL, 5}, NULL), TW_INVALID,
          "5 bytes");
    FAILS(tw_publisher_publish(feed.publisher, 0, 0, (tw_bytes){"", SIZE_MAX}, NULL), TW_INVALID,
          "bytes");
    static const char large[65537];
    FAILS(tw_publisher_publish(feed.publisher, 0, 0, (tw_bytes){large, sizeof large}, NULL),
          TW_TOO_LARGE, "65537");
    FAILS(tw_publisher_set_source(feed.publisher, 3), TW_INVALID, "unknown code 3");
    OK(tw_subscriber_free(NULL));
    FAILS(tw_publisher_publish_with(feed.publisher, 0, 0, SIZE_MAX, write_sevens, NULL, NULL),
          TW_TOO_LARGE, "bytes");

    tw_client *client = NULL;
    tw_server *server = NULL;
    const tw_client_options asking = {.size = sizeof asking, .keepalive_ns = 1};
    const tw_server_options serving = {.size = sizeof serving, .keepalive_ns = 1};
    FAILS(tw_client_open(server_url, &asking, &client), TW_OPTION, "keepalive");
    FAILS(tw_server_open(server_url, &serving, &server), TW_OPTION, "keepalive");

    struct {
        tw_subscriber_options known;
        uint64_t newer;
    } options = {.known.size = 0};
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_INVALID, "sizeof");
    options.known.size = sizeof options;
    options.known.start = 9;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_INVALID, "`start`");
    options.known.start = 0, options.known.start_time_ns = 1;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_INVALID, "TW_START_TIME");
    options.known.start_time_ns = 0, options.known.after_run = 1;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_INVALID, "TW_START_AFTER");
    options.known.start = TW_START_AFTER;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_OPTION, "set `archive`");
    options.known.archive = feed_url, options.known.archive_wait_ns = UINT64_MAX;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_OPTION, "archive_wait");
    options.known.after_run = 0, options.known.archive = NULL, options.known.archive_wait_ns = 0;
    options.known.start = 0, options.known.hold_time_ns = UINT64_MAX;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_OPTION, "hold_time");
    options.newer = 1;
    FAILS(tw_subscriber_open(feed_url, &options.known, &other), TW_INVALID, "upgrade");
    free_feed(&feed);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    feed_url = argv[1];
    server_url = argv[2];
    count_allocations();
    prices_are_exact();
    every_field_of_a_tick_crosses();
    a_feed_allocates_nothing_and_its_health_shows_faults();
    a_reader_that_falls_behind_gets_the_exact_gap();
    a_snapshot_is_written_in_the_callback();
    requests_are_answered_at_once_or_later_with_no_allocation();
    a_histogram_has_the_recorded_samples();
    each_mistake_is_an_error_that_names_it();
    return EXIT_SUCCESS;
}
