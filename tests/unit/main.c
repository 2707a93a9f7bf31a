#include "unit.h"

int main(void)
{
    return test_base() + test_board() + test_live_profile() + test_model() + test_native() +
               test_progress() + test_properties() + test_python() + test_sampler() +
               test_target() !=
           0;
}
