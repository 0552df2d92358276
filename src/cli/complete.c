#include "cli/complete.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/wire.h"
#include "cli/catalog.h"
#include "cli/commands.h"
#include "cli/data.h"
#include "cli/options.h"
#include "cli/report.h"

struct answer {
    const char *partial;
    bool files;
    size_t command_words;
    struct buf candidates;
};

static void offer(struct answer *answer, const char *before, const char *name, const char *after,
                  const char *about)
{
    scoped_free char *word = xasprintf("%s%s%s", before, name, after);
    if (text_after(word, answer->partial))
        buf_printf(&answer->candidates, "%s\t%s\n", word, about);
}

static void offer_names(struct answer *answer, const char *before, enum names names)
{
    scoped_json json_t *list = names_list(names);
    const char *name;
    const json_t *about;
    json_object_foreach (list, name, about)
        offer(answer, before, name, names == NAMES_PLACES ? ":" : "", json_string_value(about));
    answer->files =
        names == NAMES_FILES || (names == NAMES_PLACES && !strchr(answer->partial, ':'));
}

static void offer_commands(struct answer *answer, const char *group)
{
    scoped_strv struct strv groups = { 0 };
    for (const struct command *command = catalog; command->name; command++) {
        scoped_free char *first = xstrndup(command->name, strcspn(command->name, " "));
        const char *own = catalog_name_within(command, first);
        if (group ? own && strcmp(first, group) == 0 : !own) {
            offer(answer, "", own ?: first, "", command->summary);
        } else if (!group && !strv_contains(&groups, first)) {
            offer(answer, "", first, "", "A group of commands");
            strv_add(&groups, first);
        }
    }
}

static void offer_options(struct answer *answer, unsigned sets)
{
    const struct option *given = options_find(sets, answer->partial);
    const char *equals = strchr(answer->partial, '=');
    if (given && equals) {
        scoped_free char *before = xasprintf("--%s=", given->name);
        offer_names(answer, before, given->names);
        return;
    }
    options_foreach (option, sets)
        offer(answer, "--", option->name, "", option->help);
}

/* `words` are those between the command's name and the partial one. */
static void complete_command(struct answer *answer, const struct command *command, char **words)
{
    struct error unfinished;
    const struct syntax *syntax = &command->syntax;
    scoped(args_free) struct args args = { 0 };
    (void)!args_parse(syntax, words, &args, &unfinished);
    bool only_operands = false;
    const struct option *waiting = NULL; /* for its value */
    for (; *words && !only_operands; words++) {
        only_operands = strcmp(*words, "--") == 0;
        waiting = strchr(*words, '=') ? NULL : options_find(syntax->options, *words);
    }

    bool is_value = waiting && waiting->kind != SWITCH;
    bool is_option = !only_operands && answer->partial[0] == '-';
    bool is_operand = args.operands.len < syntax->max_operands;
    if (args.command.len > 0 || (syntax->command && !is_value && !is_option && !is_operand))
        answer->command_words = args.command.len + 1;
    else if (is_value)
        offer_names(answer, "", waiting->names);
    else if (is_option)
        offer_options(answer, syntax->options);
    else if (is_operand)
        offer_names(answer, "", command->operands[args.operands.len > 0]);
}

int complete_main(char **words)
{
    char **last = words;
    while (last[0] && last[1])
        last++;
    struct answer answer = { move_ptr(last) ?: "" };
    bool for_help = words[0] && strcmp(words[0], "help") == 0;
    words += for_help;
    const struct command *command = words[0] ? catalog_find(&words) : NULL;
    if (command && !for_help)
        complete_command(&answer, command, words);
    else if (!command && (!words[0] || !words[1]))
        offer_commands(&answer, words[0]);

    scoped_buf struct buf text = { 0 };
    if (answer.command_words > 0)
        buf_printf(&text, "command %zu\n", answer.command_words);
    else
        buf_add_text(&text, answer.files ? "files\n" : "words\n");
    buf_add(&text, answer.candidates.data, answer.candidates.len);
    buf_free(&answer.candidates);
    report_text(buf_view(&text));
    return 0;
}

int command_completion(const struct args *args)
{
    const char *shell = args->operands.items[0];
    scoped_json json_t *shells = names_list(NAMES_SHELLS);
    if (!json_object_get(shells, shell)) {
        struct error err;
        error_set(&err, "usage", "there are no completions for '%.64s'", shell);
        error_set_hint(&err, "name bash, zsh or fish");
        return report_error(&err, args->json);
    }
    scoped_free char *file = xasprintf("cordon.%s", shell);
    report_text(cursor_of(builtin_find(cli_data, file)->text));
    return 0;
}
