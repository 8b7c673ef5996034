int32_t mark(void) { return FIRST_MARK + variant; }
