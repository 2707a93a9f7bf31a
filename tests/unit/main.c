#include "unit.h"

int main(void)
{
    int failed = test_activity() + test_base() + test_live_profile() + test_model() +
                 test_native() + test_procfs() + test_progress() + test_properties() +
                 test_python() + test_sampler() + test_stop_risk() + test_ui_state();
    return failed != 0;
}
