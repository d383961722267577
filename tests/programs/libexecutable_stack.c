/* A library that asks for an executable stack, as one with an unmarked assembly file does. */
// build: -Wl,-z,execstack
int executable_stack;
