// One HTTP call as its handler sees it. Private to this folder.
#ifndef OPGATE_API_WEB_ROUTE_H
#define OPGATE_API_WEB_ROUTE_H

#include "api/web.h"

// A failure is the call's answer. OK means that the handler has answered, after which `call` may be
// gone, or that it will: from another thread, by a letter to the Api's mailbox.
typedef Status WebHandler(Http1Call *call, const Api *api, Error *err);

WebHandler web_page_file, web_page_status, web_page_profile;

// Answers 200 with `text`, unless it fails. It takes the text either way.
MUST_USE Status web_reply(Http1Call *call, const char *content_type, Text *text, Error *err);

#endif
