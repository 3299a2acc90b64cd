"""All that an applicant reads: a catalogue of sentences for each language, and numbers as each locale writes them."""
