/* Fuzzes the request parser. An accepted request must serialize to the same bytes. */
#include "common/protocol/control.h"
#include "tests/fuzz/fuzz.h"

#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct control_request request;
    if (!control_parse_request(data, size, &request))
        return 0;
    REQUIRE(request.command < COMMAND_COUNT && (!*request.path || *request.path == '/'));

    /* The same bytes serve as the reply. */
    int sockets[2];
    struct control_reply reply;
    char sent[MAX_REQUEST_BYTES];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    REQUIRE(send(sockets[1], data, size, 0) == (ssize_t)size);
    REQUIRE(control_execute_request(sockets[0], &request, -1, -1, &reply));
    REQUIRE(memchr(reply.text, '\0', sizeof reply.text));
    REQUIRE(recv(sockets[1], sent, sizeof sent, 0) == (ssize_t)size &&
            memcmp(sent, data, size) == 0);
    close(sockets[0]);
    close(sockets[1]);
    return 0;
}
