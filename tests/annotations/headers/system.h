#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
struct s { char a; FILE *file; time_t when; struct tm parts; char name[FILENAME_MAX]; off_t offset; };
