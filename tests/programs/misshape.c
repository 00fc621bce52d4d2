/* Usage: misshape FILE PATH HOW [OTHER_FILE]
 * Puts something else in the place of a dataset, or with HOW as NAME=VALUE, of an attribute. */
#include <hdf5.h>
#include <hdf5_hl.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A number, a text, or with no value an array. */
static herr_t replace_attribute(hid_t file, const char *path, char *name) {
    char *value = strchr(name, '=');
    *value++ = '\0';
    char *end = NULL;
    double numbers[3] = {strtod(value, &end)};
    if (H5Adelete_by_name(file, path, name, H5P_DEFAULT) < 0)
        return -1;
    return *end ? H5LTset_attribute_string(file, path, name, value)
                : H5LTset_attribute_double(file, path, name, numbers, *value ? 1 : 3);
}

/* `space` is that of the dataset that was there. */
static herr_t create(hid_t file, const char *path, const char *how, const char *other,
                     hid_t space) {
    hid_t type = H5T_NATIVE_DOUBLE;
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    hsize_t count = (hsize_t)H5Sget_simple_extent_npoints(space);
    double fill = NAN;
    H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY);
    if (!strcmp(how, "longer")) {
        space = H5Screate_simple(1, (hsize_t[]){count + 1}, NULL);
    } else if (!strcmp(how, "vast")) {
        space = H5Screate_simple(2, (hsize_t[]){1ULL << 20, 1ULL << 20}, NULL);
        H5Pset_chunk(creation, 2, (hsize_t[]){1 << 14, 1 << 14});
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_INCR);
    } else if (!strcmp(how, "empty")) {
        space = H5Screate(H5S_NULL);
    } else if (!strcmp(how, "unwritten")) {
        H5Pset_alloc_time(creation, H5D_ALLOC_TIME_LATE);
    } else if (!strcmp(how, "strings")) {
        type = H5Tcopy(H5T_C_S1);
        H5Tset_size(type, H5T_VARIABLE);
    } else if (!strcmp(how, "nan")) {
        H5Pset_fill_value(creation, type, &fill);
    } else if (!strcmp(how, "external")) {
        H5Pset_external(creation, other, 0, count * sizeof fill);
        H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    } else if (!strcmp(how, "virtual")) {
        H5Pset_virtual(creation, space, other, path, space);
    } else {
        return -1;
    }
    return H5Dclose(H5Dcreate2(file, path, type, space, H5P_DEFAULT, creation, H5P_DEFAULT));
}

static herr_t replace_dataset(hid_t file, const char *path, const char *how, const char *other) {
    hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT);
    hid_t space = H5Dget_space(dataset);
    if (H5Dclose(dataset) < 0 || H5Ldelete(file, path, H5P_DEFAULT) < 0)
        return -1;
    if (!strcmp(how, "link"))
        return H5Lcreate_external(other, path, file, path, H5P_DEFAULT, H5P_DEFAULT);
    if (!strcmp(how, "loop"))
        return H5Lcreate_soft(path, file, path, H5P_DEFAULT, H5P_DEFAULT);
    if (!strcmp(how, "group"))
        return H5Gclose(H5Gcreate2(file, path, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    if (!strncmp(how, "text:", strlen("text:")))
        return H5LTmake_dataset_string(file, path, how + strlen("text:"));
    return strcmp(how, "absent") == 0 ? 0 : create(file, path, how, other, space);
}

int main(int argc, char **argv) {
    if (argc < 4)
        return 2;
    hid_t file = H5Fopen(argv[1], H5F_ACC_RDWR, H5P_DEFAULT);
    bool attribute = argv[3][strspn(argv[3], "abcdefghijklmnopqrstuvwxyz_0123456789")] == '=';
    herr_t done = attribute ? replace_attribute(file, argv[2], argv[3])
                            : replace_dataset(file, argv[2], argv[3], argv[4]);
    return H5Fclose(file) < 0 || done < 0;
}
