"""Sequences from text tables, such as CSV files. It imports pandas, so import it where it is used.

A *take* is one example, such as one gesture. A *clock* is a column that gives each row's time.
Reading goes through these modules in turn, and `samples` is the way in:

    header       the separator, the columns' names and the decimal mark, from a file's first lines
    lines        which lines are rows of data
    parsing      those rows as a `Table` of columns, whose text `numbers` turns into numbers
    series_rows  if each row is a whole series, these are the samples
    step_rows    otherwise each row is a step, and this module calls the rest:
    takes        where each take begins and ends, and its label
    clocks       which columns are clocks, whose cells `times` turns into numbers
    channels     which columns are the signal
    rhythm       each take at even steps of time

What a file leaves open is decided by how its values behave. If that could mean two things, the
file is refused with the setting that decides.
"""
