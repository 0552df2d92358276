/* What two supervisors say to each other. The node makes the wire, for one caller and one sandbox
 * with services, and tells the latter who is at the other end. Every frame starts with the u32
 * number of a connection.
 *
 * The caller hands over the very socket that its workload is connected to. So one proxy stands
 * between the two workloads, and the caller's side sees no byte. */
#pragma once

enum peer_frame {
    PEER_CALL = 1, /* from the caller: u32 port */
    PEER_ANSWER,   /* to it: u32 errno; unless that is 0, strings: code, message */
    PEER_CARRY,    /* from the caller, after an answer of 0: the connection */
    PEER_DROP,     /* from either: it is over, or is to be */
};
