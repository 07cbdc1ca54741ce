// One end of a round trip. round_trip.rs is the same program in Rust.
//
//   round_trip request|feed near|far ENDPOINT

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickwire.h>

enum { WARM_UP = 20000, COUNT = 200000 };

static const char payload[64] = {0};

static void check(tw_status status) {
    if (status != TW_OK) {
        fprintf(stderr, "round_trip: %s\n", tw_last_error());
        exit(EXIT_FAILURE);
    }
}

typedef struct End {
    tw_client *client;
    tw_server *server;
    tw_publisher *publisher;
    tw_subscriber *subscriber;
    int count;
} End;

static void on_response(void *context, const tw_client_event *event) {
    ((End *)context)->count += event->kind == TW_CLIENT_RESPONSE;
}

static void on_request(void *context, const tw_server_event *event) {
    End *end = context;
    if (event->kind != TW_SERVER_REQUEST) return;
    check(tw_server_reply(end->server, event->ticket, event->payload));
    end->count++;
}

static void on_echo(void *context, const tw_subscriber_event *event) {
    ((End *)context)->count += event->kind == TW_SUBSCRIBER_MESSAGE;
}

static void on_message(void *context, const tw_subscriber_event *event) {
    End *end = context;
    if (event->kind != TW_SUBSCRIBER_MESSAGE) return;
    check(tw_publisher_publish(end->publisher, 0, 0, event->message->payload, NULL));
    end->count++;
}

static void request(End *end) {
    const int before = end->count;
    check(tw_client_request(end->client, (tw_bytes){payload, sizeof payload}, NULL));
    while (end->count == before) check(tw_client_poll(end->client, 1, on_response, end, NULL));
}

static void publish(End *end) {
    const int before = end->count;
    check(tw_publisher_publish(end->publisher, 0, 0, (tw_bytes){payload, sizeof payload}, NULL));
    while (end->count == before) check(tw_subscriber_poll(end->subscriber, 1, on_echo, end, NULL));
}

// Prints the mean nanoseconds of a round trip, in the median of the batches of 1,000.
static void measure(End *end, void (*round_trip)(End *)) {
    tw_recorder *recorder = NULL;
    tw_monitor *monitor = NULL;
    tw_histogram *histogram = NULL;
    uint64_t median = 0;
    check(tw_recorder_new(&recorder));
    while (end->count < WARM_UP) round_trip(end);
    while (end->count < WARM_UP + COUNT) {
        const int64_t start = tw_now_ns();
        for (int turn = 0; turn < 1000; turn++) round_trip(end);
        check(tw_recorder_record(recorder, tw_now_ns() - start));
    }
    check(tw_recorder_monitor(recorder, &monitor));
    check(tw_monitor_latency(monitor, &histogram));
    check(tw_histogram_percentile(histogram, 50, &median));
    printf("%f\n", (double)median / 1000);
}

static void open_feeds(End *end, const char *endpoint, bool is_near) {
    const tw_publisher_options publishing = {.size = sizeof publishing, .no_latency = true};
    const tw_subscriber_options subscribing = {
        .size = sizeof subscribing, .start = TW_START_BEGINNING, .no_latency = true};
    char url[128];
    snprintf(url, sizeof url, "%s-%d", endpoint, is_near);
    check(tw_publisher_open(url, &publishing, &end->publisher));
    snprintf(url, sizeof url, "%s-%d", endpoint, !is_near);
    check(tw_subscriber_open(url, &subscribing, &end->subscriber));
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    const bool is_feed = strcmp(argv[1], "feed") == 0, is_near = strcmp(argv[2], "near") == 0;
    End end = {0};
    check(tw_pin(is_near ? 0 : 1));
    if (is_feed) open_feeds(&end, argv[3], is_near);
    if (is_feed && is_near) {
        measure(&end, publish);
    } else if (is_near) {
        const tw_client_options options = {.size = sizeof options, .no_latency = true};
        check(tw_client_open(argv[3], &options, &end.client));
        check(tw_client_wait_connected(end.client, UINT64_C(10000000000)));
        measure(&end, request);
    } else if (is_feed) {
        puts("open");
        fflush(stdout);
        while (end.count < WARM_UP + COUNT) {
            check(tw_subscriber_poll(end.subscriber, 1, on_message, &end, NULL));
        }
    } else {
        check(tw_server_open(argv[3], NULL, &end.server));
        puts("open");
        fflush(stdout);
        while (end.count < WARM_UP + COUNT)
            check(tw_server_poll(end.server, 1, on_request, &end, NULL));
    }
    check(tw_client_free(end.client));
    check(tw_server_free(end.server));
    check(tw_publisher_free(end.publisher));
    check(tw_subscriber_free(end.subscriber));
    return EXIT_SUCCESS;
}
