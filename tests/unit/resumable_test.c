/* The list of a Resumable's checkpoint fields. */
#include "smc/resumable.h"
#include "support.h"

#include <string.h>

static void add_field(void *resumable) {
    resumable_add_field(resumable, (CheckpointField){.name = "extra"});
}

Test(resumable, refuses_a_field_that_it_has_no_room_for) {
    Resumable resumable[2] = {0}; /* an overflow of the first lands in the second */
    for (int i = 0; i < MAX_CHECKPOINT_FIELDS; i++)
        cr_assert(context_run(context_current(), add_field, resumable));
    cr_expect_not(context_run(context_current(), add_field, resumable));
    cr_expect_eq(resumable[0].field_count, MAX_CHECKPOINT_FIELDS);
    cr_expect(strstr(error_message(), "no room for 'extra'"));
}
