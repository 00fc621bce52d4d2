/* Shows a fixed design in a command's summary. */
#ifndef SESSION_DESIGN_REPORT_H
#define SESSION_DESIGN_REPORT_H

#include "policy/policy.h"
#include "session/summary.h"

/* `policy` is static. The table leaves out a design that is too long to read. */
void design_report(Summary *summary, Names names, const Policy *policy, const char *output);

#endif
