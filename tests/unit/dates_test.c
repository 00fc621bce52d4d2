/* ISO 8601 dates and times. */
#include "base/dates.h"
#include "support.h"

Test(dates, a_time_counts_days_from_1970_in_utc) {
    double days = 0;
    cr_assert(date_parse("1971-01-01T07:00:43.2+01:00", &days));
    EXPECT_NEAR(days, 365.2505, 1e-12);
    cr_expect_str_eq(date_text(days).text, "1971-01-01 06:00:43.200");
}

Test(dates, a_time_that_no_clock_shows_is_refused) {
    double days = 0;
    cr_expect(date_parse("2016-12-31 23:59:60", &days));
    cr_expect_not(date_parse("2016-12-31 13:05:99", &days));
    cr_expect_not(date_parse("2016-12-31 13:60:00", &days));
    cr_expect_not(date_parse("2016-02-30", &days));
}
