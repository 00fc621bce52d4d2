#compdef nestor
# Completion of nestor's commands, options, examples and files, for zsh.

local program=$words[1]
local -a commands=(
    'train:learn a policy for design or control'
    'evaluate:score a policy beside baselines'
    'simulate:draw episodes as CSV'
    'filter:states, forecasts and the likelihood from data'
    'smooth:states in the light of all the data'
    'fit:parameters from data'
    'score:the score and the observed information'
    'solve:the solution of a PDE, with error bars'
    'act:observations in, actions out'
    'export:write a policy as C, or states as CSV'
    'plot:draw a policy, a result or a CSV'
    'check:compile, validate, and say what can be run'
    'doctor:check and time this machine'
    'example:list the examples, or copy one out'
    '--help:list the commands and options'
    '--version:print the version'
)
if ((CURRENT == 2)); then
    _describe command commands
    return
fi

local run_file='run file:_files -g "*.y(a|)ml"' policy='policy:_files -g "*.h5*"'
local force='--force[replace an existing output]'
local job='--progress=[append a line at the first checkpoint]:file:_files'
local -a writes=($force '(-o --output)'{-o+,--output=}'[the output]:file:_files')
local -a run=(
    '*--set=[override the run file]:key.path=value: '
    '--seed=[the seed]:number: '
    '--threads=[threads for each rank]:number: '
    '--device=[where to compute]:device:(auto cpu gpu)'
)
local -a takes
case $words[2] in
train | filter | smooth | fit | score | solve) takes=($run $job $writes ":$run_file") ;;
evaluate | simulate) takes=($run $job $writes "--policy=[the policy that acts]:$policy"
    '--design=[a table of actions]:file:_files' ":$run_file") ;;
act) takes=($run "--run=[the run file with the model]:$run_file" "--policy=[the policy that acts]:$policy"
    '--log=[the log of a live experiment]:file:_files' ':run file or policy:_files -g "*.(h5*|y(a|)ml)"') ;;
export) takes=($writes ":$policy") ;;
plot) takes=($writes ':file:_files') ;;
check) takes=($run $job '--target=[fill the cache for other hardware]:CPU or GPU: ' ":$run_file") ;;
doctor) takes=($run $job "*:$run_file") ;;
example) takes=($force ':example:{compadd -- ${${(f)"$(${(Q)program} example 2>/dev/null)"}%% *}}' ':folder:_files -/') ;;
esac
shift words
((CURRENT--))
_arguments $takes '--json[print the summary as one JSON object]' '--help[list the commands and options]'
