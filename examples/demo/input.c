#define _GNU_SOURCE
#include "input.h"

#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *resize(void *memory, size_t size) {
    memory = realloc(memory, size);
    if (!memory)
        errx(1, "out of memory");
    return memory;
}

/* Followed by a zero byte. */
static char *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    if (!file)
        err(1, "%s", path);
    char *bytes = NULL;
    *size = 0;
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        bytes = resize(bytes, capacity + 1);
        *size += fread(bytes + *size, 1, capacity - *size, file);
        if (ferror(file))
            err(1, "%s", path);
        bytes[*size] = '\0';
    }
    fclose(file);
    return bytes;
}

/* These would otherwise pass for floats whenever their size happens to divide. */
static const char *other_format(const char *bytes, size_t size) {
    static const char *const marks[][2] = {
        {"# .PCD", "a PCD file"}, {"VERSION", "a PCD file"},     {"ply\n", "a PLY file"},
        {"ply\r", "a PLY file"},  {"\x93NUMPY", "a NumPy file"}, {"LASF", "a LAS file"},
    };
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (!strncmp(bytes, marks[i][0], strlen(marks[i][0])))
            return marks[i][1];
    size_t text = 0;
    while (text < size &&
           (isprint((unsigned char)bytes[text]) || isspace((unsigned char)bytes[text])))
        text++;
    return text >= 64 || (text == size && size > 16) ? "a text file" : NULL;
}

void read_points(const char *path, int64_t columns, frame *into) {
    size_t size = 0, row_size = (size_t)columns * sizeof(float);
    char *bytes = read_file(path, &size);
    into->points = (float *)bytes;
    into->point_count = (int64_t)(size / row_size);
    into->columns = columns;
    if (size == 0)
        errx(1, "%s is empty", path);
    const char *format = other_format(bytes, size);
    if (format)
        errx(1, "%s is %s; convert it to raw float32 rows first", path, format);
    if (size % row_size)
        errx(1,
             "%s is truncated, or does not have %d columns: its %zu bytes end %zu bytes into a row",
             path, (int)columns, size, size % row_size);
}

enum { FIELDS = 7 };

static char *trim(char *text) {
    text += strspn(text, " \t\"");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\"", text[length - 1]))
        text[--length] = '\0';
    return text;
}

/* A separator that could part all the fields does so strictly, so that an empty field is noticed.
 * Otherwise any run of blanks parts them. Returns how many fields there are, up to FIELDS. */
static int split(char *line, char *fields[FIELDS]) {
    char separator[2] = "";
    for (const char *candidate = ";\t,"; *candidate && !*separator; candidate++) {
        int count = 0;
        for (const char *at = line; *at; at++)
            count += *at == *candidate;
        *separator = count >= FIELDS - 1 ? *candidate : '\0';
    }
    int count = 0;
    while (line && count < FIELDS) {
        fields[count] = trim(strsep(&line, *separator ? separator : " \t"));
        count += *separator || *fields[count];
    }
    return count;
}

/* Only a header that names the fields in this order: any other could mean other boxes. */
static bool is_header(char *fields[FIELDS]) {
    static const char *const names[FIELDS] = {" x cx ",        " y cy ",       " z cz ",
                                              " dx l length ", " dy w width ", " dz h height ",
                                              " yaw heading "};
    for (int i = 0; i < FIELDS; i++) {
        char word[16];
        snprintf(word, sizeof word, " %s ", fields[i]);
        if (!strcasestr(names[i], word))
            return false;
    }
    return true;
}

static void parse_box(const char *path, int line, char *fields[FIELDS], float box[FIELDS]) {
    static const char *const names[FIELDS] = {"x", "y", "z", "dx", "dy", "dz", "yaw"};
    for (int i = 0; i < FIELDS; i++) {
        char *end = NULL;
        box[i] = strtof(fields[i], &end);
        if (end == fields[i] || *end || !isfinite(box[i]))
            errx(1, "%s:%d: %s is \"%.40s\", not a finite number; a box is x y z dx dy dz yaw%s",
                 path, line, names[i], fields[i],
                 strpbrk(fields[i], ", ") ? ", with decimal points" : "");
        if (i >= 3 && i < 6 && box[i] < 0)
            errx(1, "%s:%d: the size %s is negative", path, line, names[i]);
    }
}

void read_boxes(const char *path, frame *into) {
    size_t size = 0;
    char *text = read_file(path, &size), *rest = text;
    if (strlen(text) != size)
        errx(1, "%s is not UTF-8 text", path);
    if (!strncmp(rest, "\xef\xbb\xbf", 3))
        rest += 3;
    into->boxes = resize(NULL, (size / (2 * FIELDS - 1) + 1) * sizeof(float[FIELDS]));
    for (int number = 1; rest; number++) {
        char *line = rest, *fields[FIELDS];
        size_t length = strcspn(line, "\r\n");
        rest = line[length] ? line + length + 1 + !strncmp(line + length, "\r\n", 2) : NULL;
        line[length] = '\0';
        char first = line[strspn(line, " \t,;")];
        if (first == '\0' || first == '#')
            continue;
        int count = split(line, fields);
        if (count < FIELDS)
            errx(1, "%s:%d: only %d of the 7 fields x y z dx dy dz yaw", path, number, count);
        if (!is_header(fields))
            parse_box(path, number, fields, into->boxes + FIELDS * into->box_count++);
    }
    free(text);
}
