/* cordon: a thin client of the node. docs/commands.md lists its commands. */
#include <fcntl.h>
#include <poll.h>

#include "base/host.h"
#include "cli/complete.h"
#include "cli/help.h"
#include "cli/manual.h"
#include "cli/report.h"

/* Else the next descriptor that we open would be taken for a standard stream. */
static bool fill_standard_descriptors(void)
{
    struct pollfd standard[] = { { STDIN_FILENO }, { STDOUT_FILENO }, { STDERR_FILENO } };
    if (poll(standard, ARRAY_LEN(standard), 0) < 0)
        return false;
    for (size_t i = 0; i < ARRAY_LEN(standard); i++)
        if ((standard[i].revents & POLLNVAL) && open("/dev/null", O_RDWR) < 0)
            return false;
    return true;
}

static bool asks_for_json(char **words)
{
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (strcmp(*words, "--json") == 0)
            return true;
    return false;
}

static int run_command(const struct command *command, char **words)
{
    struct error err;
    scoped(args_free) struct args args = { 0 };
    bool sound = args_parse(&command->syntax, words, &args, &err);
    if (args.help)
        return help_describe(command);
    if (sound)
        return command->run(&args);
    if (!err.hint[0])
        error_set_hint(&err, "see `cordon %s --help`", command->name);
    return report_error(&err, args.json);
}

static int print_version(bool json)
{
    const char *text =
        json ? "{\"version\":\"" CORDON_VERSION "\"}\n" : "cordon " CORDON_VERSION "\n";
    report_text((struct cursor){ text, strlen(text) });
    return 0;
}

static bool is(const char *word, const char *text)
{
    return word && strcmp(word, text) == 0;
}

/* `words` name no command. */
static int run_other(char **words, bool wants_help)
{
    const char *group = words[0] && catalog_is_group(words[0]) ? words[0] : NULL;
    const char *typed = words[group ? 1 : 0];
    if (is(typed, "--help") || is(typed, "-h") || (wants_help && (!typed || typed[0] == '-')))
        return help_list(group);
    if (is(words[0], "--version"))
        return print_version(asks_for_json(words));
    if (is(words[0], COMPLETE_WORD))
        return complete_main(words + 1);
    if (is(words[0], MANUAL_WORD) && words[1])
        return manual_write(words[1]);
    struct error err;
    help_no_such_command(group, typed, &err);
    return report_error(&err, asks_for_json(words));
}

int main(int argc, char **argv)
{
    if (argc < 1 || !fill_standard_descriptors())
        return EXIT_CORDON;
    json_object_seed(host_seed() | 1); /* with 0, jansson would read /dev/urandom */
    if (argc == 1 && isatty(STDOUT_FILENO))
        return help_list(NULL);
    bool wants_help = is(argv[1], "help");
    char **words = argv + 1 + wants_help;
    const struct command *command = words[0] ? catalog_find(&words) : NULL;
    if (!command)
        return run_other(words, wants_help);
    return wants_help ? help_describe(command) : run_command(command, words);
}
