/* Each takes its own arguments, with its name first, and returns the exit status. */
#pragma once

int command_trace(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_export(int argc, char **argv);
int command_report(int argc, char **argv);
