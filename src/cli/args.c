#include "cli/args.h"

#include "base/alloc.h"
#include "cli/guess.h"
#include "cli/options.h"

struct parser {
    const struct syntax *syntax;
    char **words; /* those not yet read */
    struct args *args;
};

static bool take_option(struct parser *parser, const struct option *option, const char *value,
                        struct error *err)
{
    void *member = (char *)parser->args + option->offset;
    if (option->kind == SWITCH) {
        *(bool *)member = true;
        return !value || fail(err, "usage", "--%s takes no value", option->name);
    }
    if (!value && *parser->words && strncmp(*parser->words, "--", 2) != 0)
        value = *parser->words++;
    if (!value || !value[0])
        return fail(err, "usage", "--%s needs a value: %s", option->name, option->value);
    if (option->kind == REPEATED) {
        strv_add(member, value);
        return true;
    }
    if (*(const char **)member)
        return fail(err, "usage", "--%s is given twice", option->name);
    *(const char **)member = value;
    return true;
}

static bool unknown_option(const struct parser *parser, const char *word, struct error *err)
{
    scoped_free char *typed = xstrndup(word, strcspn(word, "="));
    struct guess guess = { typed + strspn(typed, "-") };
    options_foreach (option, parser->syntax->options)
        guess_consider(&guess, option->name);
    error_set(err, "usage", "unknown option %s", typed);
    if (guess.best)
        error_set_hint(err, "did you mean --%s?", guess.best);
    return false;
}

static bool take_word(struct parser *parser, const char *word, struct error *err)
{
    const struct option *option = options_find(parser->syntax->options, word);
    const char *equals = strchr(word, '=');
    return option ? take_option(parser, option, equals ? equals + 1 : NULL, err)
                  : unknown_option(parser, word, err);
}

static bool take_operand(struct parser *parser, const char *word, struct error *err)
{
    struct args *args = parser->args;
    if (args->operands.len < parser->syntax->max_operands) {
        strv_add(&args->operands, word);
        return true;
    }
    if (parser->syntax->command == NO_COMMAND)
        return fail(err, "usage", "unexpected argument '%s'", word);
    for (strv_add(&args->command, word); *parser->words; parser->words++)
        strv_add(&args->command, *parser->words);
    return true;
}

bool args_parse(const struct syntax *syntax, char **words, struct args *ret, struct error *err)
{
    struct parser parser = { syntax, words, ret };
    struct error later; /* we read on after a fault, since --json may follow it */
    bool sound = true, only_operands = false;
    while (*parser.words) {
        const char *word = *parser.words++;
        struct error *fault = sound ? err : &later;
        if (only_operands || word[0] != '-' || word[1] == '\0')
            sound &= take_operand(&parser, word, fault);
        else if (strcmp(word, "--") != 0)
            sound &= take_word(&parser, word, fault);
        else
            only_operands = true;
    }
    if (sound && ret->operands.len < syntax->min_operands)
        return fail(err, "usage", "too few arguments: expected %s", syntax->operands);
    if (sound && syntax->command == NEEDS_COMMAND && ret->command.len == 0)
        return fail(err, "usage", "no command to run: expected %s", syntax->operands);
    return sound;
}

void args_free(struct args *args)
{
    options_foreach (option, ~0U)
        if (option->kind == REPEATED)
            strv_free((void *)((char *)args + option->offset));
    strv_free(&args->operands);
    strv_free(&args->command);
}
