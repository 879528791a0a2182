/* Opens its arguments in turn and reports, on standard error, what the real loader did.
 *
 * An argument is a library after any of the prefixes global:, lazy: and deepbind:.
 * Under glibc the bindings come from LD_DEBUG, between these lines. musl has no such thing, so
 * there they are read back from the relocated words.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef RTLD_DEEPBIND
#define RTLD_DEEPBIND 8
#endif

static int take(char **text, const char *prefix) {
  size_t length = strlen(prefix);
  if (strncmp(*text, prefix, length)) return 0;
  *text += length;
  return 1;
}

static void open_step(char *step) {
  int global = take(&step, "global:"), lazy = take(&step, "lazy:"), deep = take(&step, "deepbind:");
  int mode = (global ? RTLD_GLOBAL : 0) | (lazy ? RTLD_LAZY : RTLD_NOW) | (deep ? RTLD_DEEPBIND : 0);
  if (dlopen(step, mode)) dprintf(2, "@opened\n");
  else dprintf(2, "@failed %s\n", dlerror());
}

/* The generated files, and no others, have a section that is marked with this word. */
static void (**calls_of(struct dl_phdr_info *object))(void) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
    char *mark = memmem((char *)object->dlpi_addr + segment->p_vaddr, segment->p_filesz, "@@calls@", 8);
    if (mark) return (void (**)(void))(mark + 8);
  }
  return NULL;
}

#ifdef __GLIBC__
/* Make each call, in a child because a lazy one may be fatal. */
static int show_bindings(struct dl_phdr_info *object, size_t size, void *unused) {
  for (void (**call)(void) = calls_of(object); call && *call; call++) {
    if (fork() == 0) {
      (*call)();
      _exit(0);
    }
    wait(NULL);
  }
  return 0;
}
#else
static int show_bindings(struct dl_phdr_info *object, size_t size, void *unused) {
  size_t tags[DT_NUM] = {0}, base = object->dlpi_addr;
  if (!calls_of(object)) return 0;
  for (int i = 0; i < object->dlpi_phnum; i++)
    if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
      for (ElfW(Dyn) *tag = (void *)(base + object->dlpi_phdr[i].p_vaddr); tag->d_tag; tag++)
        if (tag->d_tag < DT_NUM) tags[tag->d_tag] = tag->d_un.d_val;
  ElfW(Sym) *symbols = (void *)(base + tags[DT_SYMTAB]);
  int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
  for (int table = 0; table < 2; table++) {
    ElfW(Rela) *entries = (void *)(base + tags[tables[table][0]]);
    for (size_t i = 0; i < tags[tables[table][1]] / sizeof *entries; i++) {
      /* A variable holds its own address, so a copy shows where it came from too. */
      void *target = *(void **)(base + entries[i].r_offset);
      char *name = (char *)base + tags[DT_STRTAB] + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
      Dl_info provider;
      if (*name && dladdr(target, &provider))
        dprintf(2, "binding file %s [0] to %s [0]: normal symbol `%s'\n", object->dlpi_name,
                provider.dli_fname, name);
    }
  }
  return 0;
}
#endif

static struct dl_phdr_info objects[256];
static int count;

static int note_object(struct dl_phdr_info *object, size_t size, void *unused) {
  memcpy(&objects[count++], object, size < sizeof *object ? size : sizeof *object);
  return 0;
}

static void show_objects(const char *program) {
  count = 0;
  dl_iterate_phdr(note_object, NULL);
  for (int i = 0; i < count; i++) dprintf(2, "@loaded %s\n", i ? objects[i].dlpi_name : program);
}

int main(int argc, char **argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  dprintf(2, "@started\n");
  show_objects(argv[0]);
  for (int i = 1; i < argc; i++) {
    open_step(argv[i]);
    show_objects(argv[0]);
  }
  dprintf(2, "@finished\n");
  for (int i = 0; i < count; i++) show_bindings(&objects[i], 0, NULL);
  _exit(0);
}
