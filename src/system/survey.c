#include "system/survey.h"

#include <sys/stat.h>

/* No program can set a ctime, and it moves with a file's mode and a folder's entries too. */
static void put_stamp(Buf *stamps, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0)
        status = (struct stat){0};
    const uint64_t stamp[] = {status.st_ino, (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec, (uint64_t)status.st_ctim.tv_nsec};
    buf_add(stamps, stamp, sizeof stamp);
}

void survey_watch(Survey *survey, const char *path) {
    if (strv_contains(&survey->watched, path))
        return;
    strv_add(&survey->watched, path);
    put_stamp(&survey->stamps, path);
}

bool survey_holds(const Survey *survey) {
    cleanup_buf Buf now = {0};
    STRV_FOREACH (path, &survey->watched)
        put_stamp(&now, path);
    return buf_size(&now) == buf_size(&survey->stamps) &&
           memcmp(buf_data(&now), buf_data(&survey->stamps), buf_size(&now)) == 0;
}

void survey_clear(Survey *survey) {
    strv_clear(&survey->watched);
    buf_clear(&survey->stamps);
    strv_clear(&survey->changed);
    strv_clear(&survey->folders);
}

void put_survey(Buf *buf, const Survey *survey) {
    put_strv(buf, &survey->watched);
    put_bytes(buf, buf_data(&survey->stamps), buf_size(&survey->stamps));
    put_strv(buf, &survey->changed);
    put_strv(buf, &survey->folders);
}

void get_survey(Reader *reader, Survey *survey) {
    size_t size;
    get_strv(reader, &survey->watched);
    const void *stamps = get_bytes(reader, &size);
    buf_add(&survey->stamps, stamps, size);
    get_strv(reader, &survey->changed);
    get_strv(reader, &survey->folders);
}
