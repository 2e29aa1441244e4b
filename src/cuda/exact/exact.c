#include "cuda/exact/exact.h"
#include "cuda/exact/timings.h"
void exact_start(UNUSED struct journal *journal){}
bool exact_is_on(void){return 0;}
bool exact_on_enter(UNUSED enum call_role role, UNUSED const CUpti_CallbackData *data){return 0;}
void exact_on_exit(UNUSED enum call_role role, UNUSED const CUpti_CallbackData *data){}
void exact_on_context_end(UNUSED CUcontext context){}
void exact_collect(UNUSED bool last){}
bool timings_hold(UNUSED const struct launch_row *row){return 0;}
void timings_collect(UNUSED struct journal *journal, UNUSED bool last){}
