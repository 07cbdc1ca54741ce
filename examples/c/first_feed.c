// Publishes one message and reads it back. The two ends are usually separate programs.
// For RDMA or UDP, change only the URL.
//
//   cc first_feed.c $(pkg-config --cflags --libs tickwire)

#include <stdio.h>
#include <stdlib.h>
#include <tickwire.h>

static void check(tw_status status) {
    if (status != TW_OK) {
        fprintf(stderr, "first_feed: %s\n", tw_last_error());
        exit(EXIT_FAILURE);
    }
}

static void on_event(void *context, const tw_subscriber_event *event) {
    bool *has_ended = context;
    if (event->kind == TW_SUBSCRIBER_MESSAGE) {
        const tw_bytes payload = event->message->payload;
        printf("%.*s\n", (int)payload.len, (const char *)payload.data);
    } else {
        fprintf(stderr, "%s\n", event->text); // A gap comes here, with its exact range.
    }
    *has_ended = event->kind == TW_SUBSCRIBER_ENDED;
}

int main(void) {
    tw_publisher *publisher = NULL;
    tw_subscriber *subscriber = NULL;
    check(tw_publisher_open("shm://first-feed-c", NULL, &publisher));
    check(tw_subscriber_open("shm://first-feed-c", NULL, &subscriber));

    const char tick[] = "ru1901 12295";
    check(tw_publisher_publish(publisher, TW_PAYLOAD_RAW, 0, (tw_bytes){tick, sizeof tick - 1},
                               NULL));
    check(tw_publisher_close(publisher));

    for (bool has_ended = false; !has_ended;) {
        check(tw_subscriber_poll(subscriber, 1, on_event, &has_ended, NULL));
    }
    check(tw_subscriber_free(subscriber));
    return EXIT_SUCCESS;
}
