// Sends or receives an order with its models, as they are in memory. So the child examines what is
// being served, whatever has become of the files. A new pointer in graph.h or in a PolicyLevel
// needs a line in snapshot.c.
#ifndef OPGATE_DIAGNOSE_SNAPSHOT_H
#define OPGATE_DIAGNOSE_SNAPSHOT_H

#include "diagnose/order.h"
#include "diagnose/wire.h"

void wire_order(Wire *wire, Order *order);

#endif
